// Keys and connections through their lives: files, tokens, restarts and new models.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import {
  copyFileSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "ringfold";
import { json, relayTo } from "./relay.js";
import { assertNear, COMMAND, modelFile, scratch, serve } from "./served.js";

const [X, SQUARES] = [[[1, 0, 0.5]], [[1, 0, 0.25]]];
const server = await serve(["squares", "digits"].map(modelFile));
const address = `${server.origin}/squares`;
after(() => server.stop());

/** What a new connection sends to square X. */
async function sentFor(address, options) {
  const sent = [];
  const remote = await connect(address, { ...options, onSend: ({ what }) => sent.push(what) });
  assertNear(await remote.run(X).finally(() => remote.close()), SQUARES, 0.01);
  return sent;
}

test("a key's file is private, is made once, and serves the command too", async () => {
  const folder = scratch();
  const secretKey = join(folder, "mine.key");
  await Promise.all([sentFor(address, { secretKey }), sentFor(address, { secretKey })]);
  assert.deepEqual(readdirSync(folder), ["mine.key"]);
  assert.equal(statSync(secretKey).mode & 0o777, 0o600);
  assert.deepEqual(await sentFor(address, { secretKey }), ["request"]);

  writeFileSync(join(folder, "x.csv"), X.join());
  const flags = "--secret-key mine.key --input x.csv --output y.csv".split(" ");
  execFileSync(COMMAND, ["run", address, ...flags], { cwd: folder, stdio: "pipe" });
  const written = readFileSync(join(folder, "y.csv"), "utf8").trim().split("\n").at(-1);
  assertNear([written.split(",").map(Number)], SQUARES, 0.01);

  await (await connect(address, { secretKey })).forget();
  assert.deepEqual(await sentFor(address, { secretKey }), ["keys", "request"]);
  await assert.rejects(connect(`${server.origin}/digits`, { secretKey }), /parameters/);
});

test("a key's file that cannot be used is an error, and stays as it is", async () => {
  const secretKey = join(scratch(), "notes.txt");
  writeFileSync(secretKey, "no key");
  await assert.rejects(connect(address, { secretKey }), { kind: "input" });
  assert.equal(statSync(secretKey).size, 6);
  const nowhere = join(scratch(), "absent", "mine.key");
  await assert.rejects(connect(address, { secretKey: nowhere }), { kind: "storage" });
});

test("a client goes on through a restart that loses its keys", async (t) => {
  const [first, sent] = [await serve([modelFile("squares")]), []];
  const remote = await connect(`${first.origin}/squares`, { onSend: (it) => sent.push(it.what) });
  await remote.run(X);
  await first.stop();
  const running = remote.run(X);
  const second = await serve([modelFile("squares")], [], first.port);
  t.after(() => second.stop());
  assertNear(await running, SQUARES, 0.01);
  assert.deepEqual(sent, ["keys", "request", "request", "keys", "request"]);
});

/** A server of the squares as `model`, and what replaces them by another model. */
async function replaceable(t) {
  const file = join(scratch(), "model.rf");
  copyFileSync(modelFile("squares"), file);
  const own = await serve([file]);
  t.after(() => own.stop());
  const metadata = async () => (await fetch(`${own.origin}/v2/models/model`)).text();
  const replaceBy = async (name) => {
    const before = await metadata();
    copyFileSync(modelFile(name), `${file}.new`);
    renameSync(`${file}.new`, file);
    while ((await metadata()) === before) await sleep(50);
  };
  return { origin: own.origin, replaceBy };
}

test("a client follows a new model, unless that takes other arguments", async (t) => {
  const { origin, replaceBy } = await replaceable(t);
  const remote = await connect(`${origin}/model`);
  assertNear(await remote.run(X), SQUARES, 0.01);
  await replaceBy("cubes");
  assertNear(await remote.run(X), [[1, 0, 0.125]], 0.01);
  await replaceBy("digits");
  await assert.rejects(remote.run(X), /replaced the model by one that takes other arguments/);
});

test("a client follows a model that is replaced during its upload", async (t) => {
  const { origin, replaceBy } = await replaceable(t);
  const relay = await relayTo(t, origin);
  relay.answer = async ({ method }, forward) => {
    if (method !== "PATCH") return forward();
    relay.answer = (_, forward) => forward();
    await replaceBy("cubes");
    // The server says so only once it has let the old version go.
    return json(400, { error: "these keys are for another model", code: "bad_keys" });
  };
  const remote = await connect(`${relay.origin}/model`);
  assertNear(await remote.run(X), [[1, 0, 0.125]], 0.01);
});

test("a token is sent, and samples are split to suit the server's limit", async (t) => {
  const tokens = join(scratch(), "tokens");
  const token = "a-long-enough-token-for-a-test";
  writeFileSync(tokens, `${token}\n`, { mode: 0o600 });
  const own = await serve([modelFile("squares")], ["--token-file", tokens, "--max-request", "1MB"]);
  t.after(() => own.stop());
  const address = `${own.origin}/squares`;
  await assert.rejects(connect(address), { name: "ServiceError", status: 401, code: "bad_token" });
  await assert.rejects(connect(`${own.origin}/absent`, { token }), { status: 404 });

  const sent = [];
  const remote = await connect(address, { token, onSend: ({ what }) => sent.push(what) });
  const rows = Array.from({ length: 201 }, (_, at) => [at / 200, 0, 1]);
  const squares = rows.map((row) => row.map((x) => x * x));
  assertNear(await remote.run(rows), squares, 0.01);
  assert.ok(sent.length > 2, `${sent}`);
});

test("a signal, a callback's error and close each end a call", async () => {
  const [remote, stop] = [await connect(address), new AbortController()];
  const aborted = remote.run(X, { signal: stop.signal, onProgress: () => stop.abort() });
  await assert.rejects(aborted, { name: "AbortError" });
  await assert.rejects(remote.run(X, { onSend: () => assert.fail("one's own") }), /one's own/);
  assertNear(await remote.run(X), SQUARES, 0.01);
  const running = remote.run(X);
  remote.close();
  await assert.rejects(running, /closed/);
  await assert.rejects(remote.run(X), /closed/);
});

test("a connection that is left open does not keep its process alive", () => {
  const script = `import { connect } from "ringfold";
    console.log(JSON.stringify(await (await connect("${address}")).run([[1, 0, 0.5]])));`;
  const output = execFileSync(process.execPath, ["--input-type=module", "--eval", script]);
  assertNear(JSON.parse(output), SQUARES, 0.01);
});

test("a wrong address or option is explained", async () => {
  for (const wrong of ["squares", server.origin, `${address}?x=1`, "file:///squares"]) {
    await assert.rejects(connect(wrong), { kind: "input", message: /HOST:PORT\/NAME/ });
  }
  await assert.rejects(connect(address, { secret_key: "x" }), /no option secret_key/);
  await assert.rejects(connect(address, { public: "x" }), /public is a list of names/);
  await assert.rejects(connect(address, { token: "two\nlines" }), /no space or line break/);
  const gone = await serve([modelFile("squares")]);
  await gone.stop();
  await assert.rejects(connect(`${gone.origin}/squares`), /cannot be reached/);
});
