// The package's types, as a user's compiler sees them. `npm run lint` checks this file, and nothing runs it.

import { connect, type Label, type Progress, RefusedError } from "ringfold";

const remote = await connect("http://127.0.0.1:8000/digits", {
  onProgress: (progress) => progress satisfies Progress,
});
(await remote.run([[0, 1, 2], new Float32Array(3)])) satisfies number[][];
(await remote.run<number>([{ plan: "free", years: null }])) satisfies number[];
try {
  (await remote.predict([{ x: [[1], [2]] }])) satisfies Label[];
} catch (fault) {
  if (fault instanceof RefusedError) fault.samples satisfies number[];
}

// @ts-expect-error: the option is secretKey.
await connect("http://127.0.0.1:8000/digits", { secret_key: "mine.key" });
// @ts-expect-error: samples come in a list.
await remote.run({ plan: "free" });
