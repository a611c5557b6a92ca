// The caller's end of the calls to a Keyholder.

import type { Answer, Call, Method } from "./calls.js";
import { RingfoldError } from "./errors.js";
import type { Bytes, Keyholder } from "./keyholder.js";

/** A worker of the browser or of Node. */
export interface Thread {
  post(call: Call): void;
  /** Says whether an answer is awaited, and so whether the worker must keep its process alive. */
  setBusy?(isBusy: boolean): void;
  stop(): void;
}

export type StartThread = (
  onAnswer: (answer: Answer) => void,
  onFailure: (message: string) => void,
) => Thread;

interface Pending {
  resolve(value: unknown): void;
  reject(fault: RingfoldError): void;
  onPiece: ((piece: Bytes) => void) | undefined;
}

export class Channel {
  readonly #thread: Thread;
  readonly #pending = new Map<number, Pending>();
  #count = 0;
  #end: RingfoldError | undefined;

  constructor(start: StartThread) {
    this.#thread = start(
      (answer) => this.#take(answer),
      (message) => this.close(`the worker has failed: ${message}`),
    );
  }

  call<M extends Method>(
    method: M,
    given: Parameters<Keyholder[M]>,
    onPiece?: (piece: Bytes) => void,
  ): Promise<Awaited<ReturnType<Keyholder[M]>>> {
    return new Promise((resolve, reject) => {
      if (this.#end) throw this.#end;
      const id = this.#count++;
      this.#thread.post({ id, method, given });
      this.#pending.set(id, { resolve: resolve as Pending["resolve"], reject, onPiece });
      this.#thread.setBusy?.(true);
    });
  }

  /** Ends the worker. Every call, waiting or later, fails with `message`. */
  close(message: string): void {
    this.#end ??= new RingfoldError("execution", message);
    this.#thread.stop();
    for (const { reject } of this.#pending.values()) reject(this.#end);
    this.#pending.clear();
  }

  #take(answer: Answer): void {
    const pending = this.#pending.get(answer.id);
    if ("piece" in answer) {
      pending?.onPiece?.(answer.piece);
      return;
    }
    this.#pending.delete(answer.id);
    this.#thread.setBusy?.(this.#pending.size > 0);
    if ("value" in answer) pending?.resolve(answer.value);
    else pending?.reject(new RingfoldError(answer.fault.kind, answer.fault.message));
  }
}
