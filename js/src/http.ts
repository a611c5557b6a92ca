// Requests to a stranger: no redirect, no cookie, and a bound on every size, wait and number of tries.

import { messageOf, RingfoldError, ServiceError } from "./errors.js";
import type { Bytes } from "./keyholder.js";

export interface Request {
  method?: string;
  headers?: Record<string, string>;
  body?: Blob;
  /** The largest answer. */
  mostBytes?: number;
  /** The codes of errors that the caller acts on. Others are thrown. */
  expected?: string[];
  /** Whether a broken connection is an error at once. */
  isFirst?: boolean;
  signal: AbortSignal;
}

export interface Response {
  status: number;
  headers: Headers;
  body: Bytes;
  /** That of an error. */
  code?: string;
}

const SMALL_ANSWER = 2 ** 20;
const MOST_BREAKS = 8;
const MOST_WAITS = 60;
const LONGEST_WAIT_S = 30;
const STALL_MS = 60_000;
/** A body may take a millisecond for so many bytes, beside STALL_MS. */
const SLOWEST_BYTES = 16;
const LONGEST_MESSAGE = 1000;

/** Sends `request`, again if the connection breaks or the server is busy. */
export async function send(url: string, request: Request): Promise<Response> {
  for (let [breaks, waits] = [0, 0]; ; ) {
    let response: Response;
    try {
      response = await sendOnce(url, request);
    } catch (cause) {
      request.signal.throwIfAborted();
      if (cause instanceof RingfoldError) throw cause;
      if (request.isFirst || ++breaks > MOST_BREAKS) throw unreached(url, cause);
      await pause(Math.min(125 * 2 ** breaks, 4000), request.signal);
      continue;
    }
    const { status, headers } = response;
    if (status >= 200 && status < 300) return response;
    if ([408, 429, 502, 503].includes(status) && ++waits <= MOST_WAITS) {
      const seconds = Math.min(Number(headers.get("Retry-After")) || 1, LONGEST_WAIT_S);
      await pause(1000 * Math.max(seconds, 0.1), request.signal);
      continue;
    }
    const { error, code } = jsonOf(response.body);
    if (typeof code === "string" && request.expected?.includes(code)) return { ...response, code };
    const message = typeof error === "string" ? printable(error) : "it gives no reason";
    const name = typeof code === "string" ? printable(code) : "";
    throw new ServiceError(`the server answers ${status}: ${message}`, status, name);
  }
}

async function sendOnce(url: string, request: Request): Promise<Response> {
  const { method = "GET", headers = {}, body = null, mostBytes = SMALL_ANSWER } = request;
  const stop = new AbortController();
  const abort = () => stop.abort(new Error("it has stalled"));
  let timer = setTimeout(abort, STALL_MS + (body?.size ?? 0) / SLOWEST_BYTES);
  request.signal.addEventListener("abort", abort);
  try {
    request.signal.throwIfAborted();
    const response = await fetch(url, {
      ...{ method, headers, body, signal: stop.signal },
      ...{ redirect: "manual", credentials: "omit", cache: "no-store" },
      referrerPolicy: "no-referrer",
    });
    if (response.type === "opaqueredirect" || (response.status >= 300 && response.status < 400)) {
      throw broken("it redirects, which a client never follows");
    }
    const [pieces, reader] = [[] as Bytes[], response.body?.getReader()];
    const [most, start] = [response.ok ? mostBytes : SMALL_ANSWER, Date.now()];
    for (let size = 0; reader; ) {
      clearTimeout(timer);
      const left = start + STALL_MS + size / SLOWEST_BYTES - Date.now();
      timer = setTimeout(abort, Math.min(left, STALL_MS));
      const { value } = await reader.read();
      if (value === undefined) break;
      size += value.length;
      if (size > most) throw broken(`its answer is longer than ${most} bytes`);
      pieces.push(value);
    }
    const bytes = new Uint8Array(await new Blob(pieces).arrayBuffer());
    return { status: response.status, headers: response.headers, body: bytes };
  } catch (cause) {
    stop.abort();
    throw cause;
  } finally {
    clearTimeout(timer);
    request.signal.removeEventListener("abort", abort);
  }
}

/** The members of a JSON object. Anything else has none. */
export function jsonOf(bytes: Bytes): Record<string, unknown> {
  try {
    return Object(JSON.parse(new TextDecoder().decode(bytes)));
  } catch {
    return {};
  }
}

/** The error for a server that does not keep to the protocol. */
export function broken(how: string): RingfoldError {
  return new RingfoldError("service", `the server breaks the protocol: ${how}`);
}

/** Waits, unless `signal` aborts. */
export function pause(milliseconds: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const end = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", end);
      if (signal.aborted) reject(signal.reason);
      else resolve();
    };
    const timer = setTimeout(end, milliseconds);
    signal.addEventListener("abort", end);
  });
}

function unreached(url: string, cause: unknown): RingfoldError {
  const reason = messageOf((cause instanceof Error && cause.cause) || cause);
  // A browser does not tell a page that its origin was refused.
  const origin = globalThis.location?.origin;
  const hint = origin ? `. Is it running, with --allow-origin ${origin}?` : "";
  return new RingfoldError("service", `${new URL(url).origin} cannot be reached: ${reason}${hint}`);
}

/** A stranger's text, cut short, and without what would steer a terminal. */
function printable(text: string): string {
  return text.slice(0, LONGEST_MESSAGE).replace(/(?!\n)[\p{Cc}\p{Cf}]/gu, " ");
}
