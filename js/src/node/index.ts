// The package in Node: a worker thread, with the secret key in memory or in a file.

import { Worker } from "node:worker_threads";
import { messageOf } from "../errors.js";
import type { ConnectOptions } from "../options.js";
import { type Platform, Remote } from "../remote.js";

export * from "../api.js";

const platform: Platform = {
  keyName: () => null,
  startThread(onAnswer, onFailure) {
    // A worker refuses some of the flags that it would inherit, such as --input-type.
    const worker = new Worker(new URL("./worker.js", import.meta.url), { execArgv: [] });
    worker.on("message", onAnswer).on("error", (cause) => onFailure(messageOf(cause)));
    return {
      post: (call) => worker.postMessage(call),
      setBusy: (isBusy) => (isBusy ? worker.ref() : worker.unref()),
      stop: () => worker.terminate(),
    };
  },
};

/** Fetches and checks the client file of the model at `address`, such as `http://127.0.0.1:8000/digits`. */
export function connect(address: string | URL, options: ConnectOptions = {}): Promise<Remote> {
  return Remote.connect(platform, address, options);
}
