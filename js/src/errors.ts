/** What went wrong, for callers that treat some faults apart. */
export type ErrorKind =
  /** An option, a sample or a file that cannot be used. */
  | "input"
  /** A value outside the range that was planned for. */
  | "range"
  /** A stated limit would be passed. */
  | "limit"
  /** The server cannot be reached, refuses a request, or breaks the protocol. */
  | "service"
  /** The secret key cannot be read or kept. */
  | "storage"
  /** The worker has failed or is closed. */
  | "execution";

/** Every error of this package, but for the reason of an `AbortSignal`. */
export class RingfoldError extends Error {
  override name = "RingfoldError";

  constructor(
    readonly kind: ErrorKind,
    message: string,
  ) {
    super(message);
  }
}

/** The server's refusal of a request. The message is the server's own text. */
export class ServiceError extends RingfoldError {
  override name = "ServiceError";

  constructor(
    message: string,
    /** The HTTP status. */
    readonly status: number,
    /** The protocol's name for the cause, such as `bad_token`. */
    readonly code: string,
  ) {
    super("service", message);
  }
}

/** Some samples have no result. Do not tell the server which. */
export class RefusedError<Result = unknown> extends RingfoldError {
  override name = "RefusedError";

  constructor(
    message: string,
    /** The refused samples, counted from 0. */
    readonly samples: number[],
    /** The results of all samples. A refused one has NaN for each number, or null for its label. */
    readonly results: Result[],
  ) {
    super("range", message);
  }
}

/** The message of whatever was thrown. */
export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}
