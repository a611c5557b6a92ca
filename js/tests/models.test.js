// Each kind of model gives what its source gives, or refuses.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { connect, RefusedError } from "ringfold";
import { assertNear, casesOf, modelFile, scratch, serve } from "./served.js";

const NAMES = "digits churn trees doubt score guarded squares flooded distance".split(" ");
const server = await serve([...NAMES, "blanks", "named"].map(modelFile));
after(() => server.stop());

async function connected(t, name, options) {
  const remote = await connect(`${server.origin}/${name}`, options);
  t.after(() => remote.close());
  return remote;
}

async function refusalOf(call) {
  const refusal = await call.then(assert.fail, (fault) => fault);
  assert.ok(refusal instanceof RefusedError, refusal);
  return refusal;
}

for (const name of ["digits", "churn", "trees", "score", "guarded"]) {
  test(`${name} gives the results of its source`, async (t) => {
    const [remote, { samples, results, labels }] = [await connected(t, name), casesOf(name)];
    assertNear(await remote.run(samples), results, remote.model.tolerance);
    if (labels) assert.deepEqual(await remote.predict(samples), labels);
    else await assert.rejects(remote.predict(samples), /no classes/);
  });
}

test("a sample may be flat, typed or named, and other forms are explained", async (t) => {
  const remote = await connected(t, "squares");
  const forms = [[1, 0, 0.5], Float32Array.of(1, 0, 0.5), [[true, 0n, 0.5]], { x: [1, 0, 0.5] }];
  assertNear(await remote.run(forms), Array(4).fill([1, 0, 0.25]), 0.01);
  assert.deepEqual(await remote.run([]), []);
  for (const [samples, message] of [
    [[1, 0, 0.5], /for one sample, pass \[sample\]/],
    [{ x: [1, 0, 0.5] }, /give a list of samples/],
    [[[1, 0]], /sample 0: x has the shape \[2\], but the model takes \[(1,)?3\]/],
    [[[[1], [0, 1], [0]]], /different lengths/],
    [[forms[0], [1, "0", 0]], /sample 1: element 1 of x takes numbers, and holds "0"/],
    [[{ y: [1, 0, 0] }], /takes the arguments \["x"\], and was given \["y"\]/],
  ]) {
    await assert.rejects(remote.run(samples), { kind: "input", message });
  }
});

test("a table's row is matched by name or by position", async (t) => {
  const [remote, { samples, results }] = [await connected(t, "churn"), casesOf("churn")];
  const [row] = samples;
  assert.equal(row.years, null);
  const reversed = Object.fromEntries(Object.entries({ ...row, name: "Ada" }).reverse());
  const forms = [reversed, Object.values(row), { ...row, years: Number.NaN }];
  assertNear(await remote.run(forms), Array(3).fill(results[0]), remote.model.tolerance);
  await assert.rejects(remote.run([{ plan: "free" }]), /sample 0: it has no column "years"/);
  await assert.rejects(remote.run([{ ...row, years: "3" }]), /the column "years" takes numbers/);

  const refusal = await refusalOf(remote.predict([{ ...row, plan: "gold" }, row]));
  assert.match(refusal.message, /"plan" holds a category that the model does not know/);
  assert.deepEqual(refusal.results, [null, casesOf("churn").labels[0]]);
});

test("null in a column of text is a missing cell", async (t) => {
  const [remote, { samples, results }] = [await connected(t, "blanks"), casesOf("blanks")];
  assert.equal(samples[2].colour, null);
  assertNear(await remote.run(samples), results, remote.model.tolerance);
});

test("the results of a dict have its names, in their order", async (t) => {
  const remote = await connected(t, "named");
  assert.deepEqual(remote.model.outputNames, ["twice", "less"]);
  const [[twice, less]] = await remote.run([[1, 0, 0.5]]);
  assertNear(twice, [2, 0, 1], 0.01);
  assertNear(less, [0, -1, -0.5], 0.01);
  assert.equal((await connected(t, "churn")).model.outputNames, null);
});

test("a label that the tolerance leaves in doubt is refused", async (t) => {
  const remote = await connected(t, "doubt");
  const refusal = await refusalOf(remote.predict(casesOf("doubt").samples.slice(0, 2)));
  assert.deepEqual(refusal.samples, [0, 1]);
  assert.match(refusal.message, /samples 0, 1: .* in doubt/);
});

test("the bounds and the guard each refuse their sample, and the others keep their results", async (t) => {
  const [remote, { samples, results }] = [await connected(t, "guarded"), casesOf("guarded")];
  const refusal = await refusalOf(remote.run([[50, 0], samples[0], [0.9, -0.9], samples[1]]));
  assert.deepEqual(refusal.samples, [0, 2]);
  assert.match(refusal.message, /sample 0: column 0 of x is 50, outside/);
  const none = [[Number.NaN], [Number.NaN, Number.NaN]];
  assertNear(refusal.results, [none, results[0], none, results[1]], 0.01);
});

test("a public argument is sent only if it is named, and only by its name", async (t) => {
  await assert.rejects(connected(t, "distance"), /\["centre"\] sent to the server in the clear/);
  await assert.rejects(connected(t, "distance", { public: ["center"] }), /"center" is named/);
  const remote = await connected(t, "distance", { public: ["centre"] });
  const sample = { centre: [1, 2, 0, 0], x: [1, 2, 3, 4] };
  assertNear(await remote.run([sample]), [25], 0.01);
  await assert.rejects(remote.run([[sample.x, sample.centre]]), /so give an object/);
});

/** A connection to the distances, whose server gives these `centres`. */
async function withCentres(t, centres) {
  const file = join(scratch(), "centres.csv");
  writeFileSync(file, centres.join("\n"));
  const own = await serve([modelFile("distance")], ["--bind", `centre=${file}`]);
  t.after(() => own.stop());
  return connect(`${own.origin}/distance`);
}

test("an argument that the server has bound is left out", async (t) => {
  const remote = await withCentres(t, [[1, 2, 0, 0]]);
  assert.deepEqual(remote.model.inputs, [{ name: "x", shape: [4], isPublic: false }]);
  assertNear(await remote.run([[1, 2, 3, 4], { x: [0, 0, 0, 0] }]), [25, 5], 0.01);
});

test("a sample meets each of the server's own, or its own one", async (t) => {
  const filled = (...values) => values.map((value) => Array(4).fill(value));
  const remote = await withCentres(t, filled(0, 1, 3));
  assertNear(await remote.run(filled(1)), [4, 0, 16], 0.01);
  assertNear(await remote.run(filled(2, 2, 3)), [16, 4, 0], 0.01);
  await assert.rejects(remote.run(filled(1, 1)), /holds 3 samples, so give as many or one, not 2/);
  await assert.rejects(remote.run(filled(1, 99, 1)), /sample 1 of 3 .* only together/s);
});

test("a flooded model's key is counted, and never kept", async (t) => {
  const remote = await connected(t, "flooded");
  assertNear(await remote.run([[1, 0, 0.5]]), [[1, 0, 0.25]], 0.01);
  const two = Array(2).fill([0, 0, 0]);
  await assert.rejects(remote.run(two), { kind: "limit", message: /leaves this key 1 / });
  await assert.rejects(connected(t, "flooded", { secretKey: "unused.key" }), /cannot be kept/);
});

test("calls at once each get their own results, from one set of keys", async (t) => {
  const [sent, stages] = [[], new Map()];
  const remote = await connected(t, "squares", {
    onSend: ({ what }) => sent.push(what),
    onProgress: ({ stage, done, total }) => stages.set(stage, done / total),
  });
  const results = await Promise.all([0.5, 1].map((x) => remote.run([[x, x, x]])));
  assertNear(results, [[[0.25, 0.25, 0.25]], [[1, 1, 1]]], 0.01);
  assert.deepEqual(sent, ["keys", "request", "request"]);
  assert.deepEqual([...stages.keys()], ["keys", "upload", "encrypt", "evaluate", "decrypt"]);
  assert.deepEqual([...stages.values()], [1, 1, 1, 1, 1]);
});
