// What a caller may ask of `connect`, and of each call after that.

import { RingfoldError } from "./errors.js";

/** How far a stage has come. */
export interface Progress {
  /** `keys` and `upload` count bytes, and the others samples. */
  stage: "keys" | "upload" | "encrypt" | "evaluate" | "decrypt";
  done: number;
  total: number;
}

/** A file that is about to leave for the server. */
export interface Sent {
  what: "keys" | "request";
  file: Blob;
}

export interface CallOptions {
  /** Ends the call with the signal's reason, and cancels the server's work. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
  onSend?: (sent: Sent) => void;
}

/** The callbacks serve every call that has none of its own. The signal is for connecting only. */
export interface ConnectOptions extends CallOptions {
  /** Sent as `Authorization: Bearer TOKEN`. */
  token?: string;
  /** The arguments that may travel in the clear. A model that wants any other so is refused. */
  public?: readonly string[];
  /**
   * Where the secret key is kept; it is made if it is absent. With null it stays in memory.
   *
   * In a browser this is a name in IndexedDB, by default the model's address. In Node it is the path of a file, by
   * default null.
   */
  secretKey?: string | null;
  /** The most bytes of evaluation keys that the client will make: 1 GB by default. */
  maxKeyBytes?: number;
}

const isText = (value: unknown) => typeof value === "string";
const isFunction = (value: unknown) => typeof value === "function";
const FORMS: Record<keyof ConnectOptions, [string, (value: unknown) => boolean]> = {
  token: ["a string", isText],
  public: ["a list of names", (value) => Array.isArray(value) && value.every(isText)],
  secretKey: ["a name or null", (value) => value === null || (isText(value) && value !== "")],
  maxKeyBytes: ["a number", (value) => typeof value === "number"],
  signal: ["an AbortSignal", (value) => value instanceof AbortSignal],
  onProgress: ["a function", isFunction],
  onSend: ["a function", isFunction],
};

/** Refuses what the types would, for callers without them. A misspelt option must not pass for its default. */
export function checkOptions(options: ConnectOptions): void {
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(FORMS, name)) {
      const known = Object.keys(FORMS).join(", ");
      throw new RingfoldError("input", `there is no option ${name}; the options are ${known}`);
    }
    const [form, fits] = FORMS[name as keyof ConnectOptions];
    if (value !== undefined && !fits(value)) {
      throw new RingfoldError("input", `the option ${name} is ${form}`);
    }
  }
}
