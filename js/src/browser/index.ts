// The package in a browser: a Web Worker, with the secret key in IndexedDB.

import type { ConnectOptions } from "../options.js";
import { type Platform, Remote } from "../remote.js";

export * from "../api.js";

const platform: Platform = {
  // A key of its own for each address, so that servers cannot tell that they have the same client.
  keyName: (address) => address,
  startThread(onAnswer, onFailure) {
    // Bundlers look for this very expression.
    const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
    worker.onmessage = (event) => onAnswer(event.data);
    worker.onerror = (event) => onFailure(event.message ?? "its script did not load");
    return { post: (call) => worker.postMessage(call), stop: () => worker.terminate() };
  },
};

/** Fetches and checks the client file of the model at `address`, such as `http://127.0.0.1:8000/digits`. */
export function connect(address: string | URL, options: ConnectOptions = {}): Promise<Remote> {
  return Remote.connect(platform, address, options);
}
