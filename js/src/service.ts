// The routes of one served model, as docs/reference/service.md describes them.

import { RingfoldError } from "./errors.js";
import { broken, jsonOf, pause, type Request, type Response, send } from "./http.js";
import type { Bytes, Message } from "./keyholder.js";

/** Why an inference has no reply, where the client can mend that. */
export type Setback = "no_keys" | "no_job" | "wrong_model";

const SETBACKS = ["no_keys", "no_job", "wrong_model"];
const CLIENT_FILE_BYTES = 2 ** 28;
const PIECE_BYTES = 2 ** 22;
const MOST_RESUMPTIONS = 8;
const HEADER_LENGTH = "Inference-Header-Content-Length";
/** So that a server which answers at once is not polled without a break. */
const POLL_PAUSE_MS = 50;

export class Service {
  /** The address as a user gives it, in one spelling. */
  readonly address: string;
  readonly #base: string;
  readonly #headers: Record<string, string>;

  constructor(address: string | URL, token: string | undefined) {
    const url = parsed(address);
    const [, prefix, name] = /^(.*)\/([^/]+)\/?$/.exec(url?.pathname ?? "") ?? [];
    const hasExtras = url?.username || url?.password || url?.search || url?.hash;
    if (!url || !/^https?:$/.test(url.protocol) || !name || hasExtras) {
      const form = "http://HOST:PORT/NAME or https://HOST/NAME, with no user, query or fragment";
      throw new RingfoldError("input", `a model's address is ${form}`);
    }
    if (token !== undefined && !/^[!-~]+$/.test(token)) {
      throw new RingfoldError("input", "a token is printable ASCII, with no space or line break");
    }
    this.address = `${url.origin}${prefix}/${name}`;
    this.#base = `${url.origin}${prefix}/v2/models/${name}`;
    this.#headers = token === undefined ? {} : { Authorization: `Bearer ${token}` };
  }

  #send(path: string, request: Request): Promise<Response> {
    const headers = { ...this.#headers, ...request.headers };
    return send(this.#base + path, { ...request, headers });
  }

  async metadata(signal: AbortSignal, isFirst: boolean): Promise<Bytes> {
    return (await this.#send("", { signal, isFirst })).body;
  }

  async clientFile(signal: AbortSignal): Promise<Bytes> {
    return (await this.#send("/client", { signal, mostBytes: CLIENT_FILE_BYTES })).body;
  }

  async hasKeys(key: string, signal: AbortSignal): Promise<boolean> {
    return !(await this.#send(`/keys/${key}`, { signal, expected: ["no_keys"] })).code;
  }

  async deleteKeys(key: string, signal: AbortSignal): Promise<void> {
    await this.#send(`/keys/${key}`, { method: "DELETE", signal });
  }

  /** Uploads `file` in pieces, and goes on from wherever the server says that it stands. */
  async upload(key: string, file: Blob, signal: AbortSignal, onSent: (bytes: number) => void) {
    const random = Array.from(crypto.getRandomValues(new Uint8Array(16)));
    const upload = random.map((byte) => byte.toString(16).padStart(2, "0")).join("");
    for (let [offset, resumptions] = [0, 0]; ; ) {
      onSent(offset);
      const body = file.slice(offset, offset + PIECE_BYTES);
      const answer = await this.#send(`/keys/${key}/uploads/${upload}`, {
        ...{ method: "PATCH", body, signal, expected: ["wrong_offset"] },
        headers: { "Upload-Length": `${file.size}`, "Upload-Offset": `${offset}` },
      });
      // The last piece may have arrived though its answer did not.
      if (answer.status === 201 || (answer.code && (await this.hasKeys(key, signal)))) break;
      const next = jsonOf(answer.body).offset;
      if (!isCount(next) || next > file.size) throw broken("it gives no offset within the upload");
      // A server that was stopped while it checked the file has all of it, and an empty piece ends the upload.
      if ((body.size === 0 || next !== offset + body.size) && ++resumptions > MOST_RESUMPTIONS) {
        throw broken("it keeps losing the upload");
      }
      offset = next;
    }
    onSent(file.size);
  }

  /** The answer to `request`, of at most `replyBytes`. A long run is polled, and `signal` cancels it. */
  async infer(
    request: Message,
    replyBytes: number,
    signal: AbortSignal,
    onProgress: (share: number) => void,
  ): Promise<Message | Setback> {
    const common = { signal, mostBytes: replyBytes, expected: SETBACKS };
    let answer = await this.#send("/infer", {
      ...common,
      method: "POST",
      body: new Blob([request.body], { type: "application/octet-stream" }),
      headers: { [HEADER_LENGTH]: `${request.jsonLength}`, Prefer: "respond-async, wait=1" },
    });
    while (answer.status === 202) {
      const { job, progress } = jsonOf(answer.body);
      if (typeof job !== "string" || !/^[\w-]{1,128}$/.test(job)) throw broken("it names no job");
      try {
        onProgress(typeof progress === "number" ? Math.min(Math.max(progress, 0), 1) : 0);
        await pause(POLL_PAUSE_MS, signal);
        answer = await this.#send(`/jobs/${job}`, { ...common, headers: { Prefer: "wait=1" } });
      } catch (fault) {
        // If this fails too, the server cancels the job once nobody polls it.
        const cancel = { method: "DELETE", signal: AbortSignal.timeout(5000), isFirst: true };
        this.#send(`/jobs/${job}`, cancel).catch(() => {});
        throw fault;
      }
    }
    if (answer.code) return answer.code as Setback;
    return { body: answer.body, jsonLength: Number(answer.headers.get(HEADER_LENGTH)) };
  }
}

function parsed(address: string | URL): URL | null {
  try {
    return new URL(address, globalThis.location?.href);
  } catch {
    return null;
  }
}

function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}
