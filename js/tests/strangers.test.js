// The server is a stranger, on a network that breaks. A relay makes a real server seem so.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { connect } from "ringfold";
import { json, relayTo } from "./relay.js";
import { assertNear, casesOf, modelFile, serve } from "./served.js";

const [X, SQUARES] = [[[1, 0, 0.5]], [[1, 0, 0.25]]];
const server = await serve(["squares", "guarded", "trees"].map(modelFile));
after(() => server.stop());

/** A relay that gives its own `answer` to the requests whose method and path match `pattern`. */
async function relayWith(t, pattern, answer) {
  const relay = await relayTo(t, server.origin);
  relay.answer = (request, forward) =>
    pattern.test(`${request.method} ${request.url}`) ? answer(forward, request) : forward();
  return relay;
}

async function run(relay, samples = X, name = "squares") {
  const remote = await connect(`${relay.origin}/${name}`);
  return remote.run(samples).finally(() => remote.close());
}

test("insecure parameters and too many keys are refused before anything is sent", async (t) => {
  const body = readFileSync(modelFile("weak").replace(/rf$/, "client.json"));
  const relay = await relayWith(t, /client$/, () => ({ status: 200, body }));
  await assert.rejects(run(relay), /parameters protect nothing/);
  assert.ok(relay.seen.every(({ method }) => method === "GET"));
  const modest = connect(`${server.origin}/squares`, { maxKeyBytes: 1000 });
  await assert.rejects(modest, { kind: "limit", message: /of keys, past the limit/ });
});

test("the server sees the same requests whether or not the guard refuses", async (t) => {
  const traffic = [];
  for (const [sample, isRefused] of [
    [casesOf("guarded").samples[0], false],
    [[0.9, -0.9], true],
  ]) {
    // Without Prefer there is no job, whose polls would vary with the time that it takes.
    const relay = await relayWith(t, /infer/, (forward, { headers: { prefer, ...headers } }) =>
      forward({ headers }),
    );
    const outcome = await run(relay, [sample], "guarded").catch((fault) => fault);
    assert.equal(outcome.name === "RefusedError", isRefused);
    traffic.push(
      relay.seen.map((it) => [it.method, it.url.replace(/[0-9a-f]{32}/g, "ID"), it.body.length]),
    );
  }
  assert.deepEqual(traffic[1], traffic[0]);
  assert.match(traffic[0].at(-1)[1], /infer$/);
});

const changed = (change) => async (forward) => {
  const answer = await forward();
  return { ...answer, body: change(answer.body) };
};
const flipped = (body) =>
  body.fill(body[body.length >> 1] ^ 1, body.length >> 1, 1 + (body.length >> 1));
const lost = (code) => () => json(409, { error: "lost", code, offset: 0 });

for (const [what, pattern, answer, message] of [
  ["metadata of another kind", /squares$/, () => json(200, []), /not those of a Ringfold model/],
  ["a client file that is cut", /client$/, changed((it) => it.subarray(0, 99)), /cut short/],
  ["a redirect", /client$/, () => json(307, {}, { Location: "/elsewhere" }), /redirects/],
  ["an endless answer", /squares$/, () => json(200, "x".repeat(2 ** 21)), /longer than/],
  ["an endless reply", /infer/, () => json(200, "x".repeat(2 ** 21)), /longer than/],
  ["a damaged reply", /infer/, changed(flipped), /reply is refused/],
  ["a reply that is cut", /infer/, changed((it) => it.subarray(0, -1)), /reply is refused/],
  ["a job's name that is a path", /infer/, () => json(202, { job: "../x" }), /names no job/],
  ["keys that never last", /infer/, lost("no_keys"), /keeps losing the keys/],
  ["a model that never lasts", /infer/, lost("wrong_model"), /keeps changing its model/],
  ["an upload that never grows", /PATCH/, lost("wrong_offset"), /keeps losing the upload/],
  ["an offset past the end", /PATCH/, () => json(200, { offset: 1e12 }), /no offset within/],
  [
    "an error that would steer a terminal",
    /infer/,
    () => json(500, { error: `\x1b[2J${"x".repeat(5000)}` }),
    /^the server answers 500: {2}\[2Jx{996}$/,
  ],
]) {
  test(`${what} ends in an error`, async (t) => {
    const relay = await relayWith(t, pattern, answer);
    await assert.rejects(run(relay), { message });
    assert.ok(relay.seen.every(({ url }) => url.startsWith("/v2/models/squares")));
  });
}

test("an earlier reply, with other samples or for another key, is refused", async (t) => {
  let first;
  const relay = await relayWith(
    t,
    /infer/,
    async (forward, { headers: { prefer, ...headers } }) => {
      first ??= await forward({ headers });
      return first;
    },
  );
  const remote = await connect(`${relay.origin}/squares`);
  await remote.run(X);
  await assert.rejects(remote.run([...X, ...X]), /answered 2 samples with 1/);
  await assert.rejects(run(relay), /reply is refused: .* key/);
});

test("an upload whose answers are lost goes on, with the same keys", async (t) => {
  const broken = new Set();
  const relay = await relayWith(t, /PATCH/, async (forward, { headers }) => {
    const [answer, offset] = [await forward(), headers["upload-offset"]];
    return broken.has(offset) ? answer : broken.add(offset) && null;
  });
  const { samples, results } = casesOf("trees");
  assertNear(await run(relay, samples, "trees"), results, 0.01);
  assert.ok(broken.size > 1, "the keys should take several pieces");
  const uploads = relay.seen.filter(({ method }) => method === "PATCH").map(({ url }) => url);
  assert.equal(new Set(uploads).size, 1);
});

test("an upload that the server has whole, but has not checked, is ended", async (t) => {
  const relay = await relayWith(t, /PATCH/, async (forward, { headers, body }) => {
    const offset = Number(headers["upload-length"]);
    if (body.length === 0) return json(201, { offset });
    await forward();
    return json(200, { offset });
  });
  assertNear(await run(relay), SQUARES, 0.01);
});

test("samples of which some are out of bounds are not sent twice", async (t) => {
  const relay = await relayWith(t, /infer/, lost("wrong_model"));
  await assert.rejects(run(relay, [...X, [99, 0, 0]]), /not sent twice/);
  assert.equal(relay.seen.filter(({ url }) => url.endsWith("infer")).length, 1);
});

test("a busy server is waited for, and a lost job is sent again", async (t) => {
  const answers = [
    json(429, { code: "busy" }, { "Retry-After": "0.1" }),
    json(202, { job: "0".repeat(32), progress: 0.5 }),
  ];
  const relay = await relayWith(t, /infer/, (forward) => answers.shift() ?? forward());
  assertNear(await run(relay), SQUARES, 0.01);
  assert.equal(relay.seen.filter(({ url }) => url.endsWith("infer")).length, 3);
});

test("a job is polled for its reply", async (t) => {
  const relay = await relayWith(t, /infer/, (forward, { headers }) =>
    forward({ headers: { ...headers, prefer: "respond-async, wait=0" } }),
  );
  const { samples, results } = casesOf("guarded");
  assertNear(await run(relay, samples, "guarded"), results, 0.01);
  assert.match(relay.seen.at(-1).url, /jobs/);
});

test("a job reports its progress, and a signal cancels it", async (t) => {
  const stop = new AbortController();
  let onCancel;
  const cancelled = new Promise((resolve) => {
    onCancel = resolve;
  });
  const relay = await relayWith(t, /infer|jobs/, (_, { method, url }) => {
    if (method === "DELETE") onCancel(url);
    return json(202, { job: "slow", progress: 0.25 });
  });
  const onProgress = ({ stage, done }) => stage === "evaluate" && done === 0.25 && stop.abort();
  const remote = await connect(`${relay.origin}/squares`, { onProgress });
  await assert.rejects(remote.run(X, { signal: stop.signal }), { name: "AbortError" });
  assert.equal(await cancelled, "/v2/models/squares/jobs/slow");
});
