// The script of the Web Worker.

import { answering } from "../calls.js";
import init from "../wasm/ringfold.js";
import { indexedStore } from "./store.js";

const ready = init({ module_or_path: new URL("../wasm/ringfold_bg.wasm", import.meta.url) });
const take = answering(ready, indexedStore, (answer, transfer) =>
  postMessage(answer, { transfer }),
);
self.onmessage = (event) => take(event.data);
