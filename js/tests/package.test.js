// What npm would publish, and what its guide shows.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { modelFile, serve } from "./served.js";

const read = (path) => readFileSync(new URL(`../${path}`, import.meta.url));

const skip = Boolean(process.env.RINGFOLD_QUICK_BUILD) && "this is not the build that is shipped";
test("the WebAssembly takes at most 1.5 MB compressed", { skip }, () => {
  assert.ok(gzipSync(read("dist/wasm/ringfold_bg.wasm")).length <= 1.5e6);
});

test("the package has its types, its workers and its WebAssembly, and the crates' version", () => {
  const cwd = new URL("..", import.meta.url);
  const [{ files, version }] = JSON.parse(
    execFileSync("npm", ["pack", "--dry-run", "--ignore-scripts", "--json"], { cwd }),
  );
  const paths = files.map(({ path }) => path);
  for (const path of [
    "browser/index.d.ts",
    "browser/worker.js",
    "node/worker.js",
    "wasm/ringfold_bg.wasm",
  ]) {
    assert.ok(paths.includes(`dist/${path}`), path);
  }
  assert.equal(version, /^version = "(.*)"/m.exec(read("../Cargo.toml"))[1]);
});

test("the lock file names no registry", () => {
  assert.doesNotMatch(`${read("package-lock.json")}`, /"resolved"/);
});

test("the code in the guide runs", async (t) => {
  const server = await serve([modelFile("digits")]);
  t.after(() => server.stop());
  const blocks = `${read("../docs/guides/browser.md")}`.matchAll(/^```js\n(.*?)^```/gms);
  const script = Array.from(blocks, ([, code]) => code).join("\n");
  const flags = [
    "--input-type=module",
    "--eval",
    script.replace("http://127.0.0.1:8000", server.origin),
  ];
  assert.match(`${execFileSync(process.execPath, flags)}`, /^10 0\.\d+$.*^\[ 1 \] NaN$/ms);
});
