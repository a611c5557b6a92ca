// Chromium, and a server of the package and its page.

import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { chromium } from "playwright-core";

/** The browser's path. */
export const CHROMIUM = process.env.RINGFOLD_CHROMIUM;

const TYPES = {
  ".css": "text/css",
  ".html": "text/html",
  ".js": "text/javascript",
  ".wasm": "application/wasm",
};

export const launch = () => chromium.launch({ executablePath: CHROMIUM });

/** Serves `page`, `dist` and `tests`. */
export async function serveFiles() {
  const server = createServer(async (request, response) => {
    const path = new URL(request.url, "http://localhost").pathname.replace(/\/$/, "/index.html");
    const file = new URL(`..${path}`, import.meta.url);
    const body = /^\/(page|dist|tests)\//.test(path) && (await readFile(file).catch(() => null));
    if (body) response.writeHead(200, { "Content-Type": TYPES[extname(path)] }).end(body);
    else response.writeHead(404).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    origin: `http://127.0.0.1:${server.address().port}`,
    stop: () => server.close().closeAllConnections(),
  };
}
