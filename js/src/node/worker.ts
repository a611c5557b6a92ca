// The script of the worker thread.

import { readFile } from "node:fs/promises";
import { parentPort } from "node:worker_threads";
import { answering } from "../calls.js";
import init from "../wasm/ringfold.js";
import { fileStore } from "./store.js";

const ready = init({
  module_or_path: readFile(new URL("../wasm/ringfold_bg.wasm", import.meta.url)),
});
parentPort?.on(
  "message",
  answering(ready, fileStore, (answer, transfer) => parentPort?.postMessage(answer, transfer)),
);
