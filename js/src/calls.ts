// The messages by which a thread calls the Keyholder in its worker, and the worker's end of them.

import { type ErrorKind, messageOf, RingfoldError } from "./errors.js";
import { type Bytes, Keyholder, type KeyStore } from "./keyholder.js";

export type Method = keyof Keyholder;

export interface Call {
  id: number;
  method: Method;
  given: unknown[];
}

interface Fault {
  kind: ErrorKind;
  message: string;
}

export type Answer = { id: number } & ({ piece: Bytes } | { value: unknown } | { fault: Fault });

/** What takes each call in a worker. Calls run in turn, once the WebAssembly is `ready`. */
export function answering(
  ready: Promise<unknown>,
  store: KeyStore,
  post: (answer: Answer, transfer: ArrayBuffer[]) => void,
): (call: Call) => void {
  let current = 0;
  const holder = new Keyholder(store, (piece) => post({ id: current, piece }, [piece.buffer]));
  let turn = ready.catch(() => {});
  return ({ id, method, given }) => {
    turn = turn.then(async () => {
      current = id;
      try {
        await ready;
        post({ id, value: await Reflect.apply(holder[method], holder, given) }, []);
      } catch (thrown) {
        post({ id, fault: faultOf(thrown) }, []);
      }
    });
  };
}

function faultOf(thrown: unknown): Fault {
  // The WebAssembly throws its own errors as JSON text.
  if (typeof thrown === "string") return JSON.parse(thrown);
  if (thrown instanceof RingfoldError) return { kind: thrown.kind, message: thrown.message };
  const message = `the WebAssembly did not load, or ran out of memory: ${messageOf(thrown)}`;
  return { kind: "execution", message };
}
