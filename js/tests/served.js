// A real `ringfold serve` for the tests, with the models of models.py.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const COMMAND = process.env.RINGFOLD_BIN ?? "ringfold";

const MODELS = fileURLToPath(new URL("../build/models", import.meta.url));

export const modelFile = (name) => join(MODELS, `${name}.rf`);

/** Some samples of the model, and what its source gives for them. */
export const casesOf = (name) => JSON.parse(readFileSync(join(MODELS, `${name}.json`)));

/** A folder that is removed when the process ends. */
export function scratch() {
  const folder = mkdtempSync(join(tmpdir(), "ringfold-js-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Starts a server of the models at `files`, and waits until it listens. */
export async function serve(files, flags = [], port = 0) {
  const child = spawn(COMMAND, ["serve", ...files, "--port", `${port}`, ...flags]);
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  const origin = await new Promise((resolve, reject) => {
    let said = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => {
        said += text;
        const found = /(http:\/\/127\.0\.0\.1:\d+)\//.exec(said);
        if (found) resolve(found[1]);
      });
    }
    child.on("error", reject).on("close", () => reject(new Error(`the server ended: ${said}`)));
  });
  return {
    origin,
    port: new URL(origin).port,
    async stop() {
      process.off("exit", kill);
      if (kill()) await once(child, "exit");
    },
  };
}

/** Asserts that nested arrays have the same form, and numbers within `tolerance`. */
export function assertNear(found, expected, tolerance) {
  if (!Array.isArray(expected)) {
    assert.equal(typeof found, "number");
    const isNear = Object.is(found, expected) || Math.abs(found - expected) <= tolerance;
    assert.ok(isNear, `${found} is not within ${tolerance} of ${expected}`);
    return;
  }
  assert.equal(found.length, expected.length);
  for (const [at, own] of expected.entries()) assertNear(found[at], own, tolerance);
}
