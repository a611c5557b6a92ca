// A relay in front of a test's server. It records what a client sends, and lets the test change the answers.

import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const UNRELAYED = ["connection", "content-length", "host", "keep-alive", "transfer-encoding"];

const relayed = (headers) =>
  Object.fromEntries(headers.filter(([name]) => !UNRELAYED.includes(name)));

/** The answer with this `status` and JSON. */
export const json = (status, value, headers = {}) => ({
  status,
  headers,
  body: Buffer.from(JSON.stringify(value)),
});

/**
 * Starts a relay to `origin` for the test `t`.
 *
 * `relay.answer(request, forward)` gives each answer, or null to break the connection.
 */
export async function relayTo(t, origin) {
  const relay = { seen: [], answer: (_, forward) => forward() };
  const server = createServer(async (incoming, outgoing) => {
    const { method, url } = incoming;
    const headers = relayed(Object.entries(incoming.headers));
    const request = { method, url, headers, body: await buffer(incoming) };
    relay.seen.push(request);
    const forward = async (changes = {}) => {
      const { url, body, ...rest } = { ...request, ...changes };
      const own = await fetch(origin + url, { ...rest, body: body.length > 0 ? body : null });
      const bytes = Buffer.from(await own.arrayBuffer());
      return { status: own.status, headers: relayed([...own.headers]), body: bytes };
    };
    const answer = await relay.answer(request, forward);
    if (answer === null) outgoing.destroy();
    else outgoing.writeHead(answer.status, answer.headers).end(answer.body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(relay, { origin: `http://127.0.0.1:${server.address().port}` });
}
