// Times a model in a new Chromium, for benchmarks/browser.py, and prints JSON. It is no test.
//
//   node times.js MODEL.rf SAMPLE_AS_JSON

import { basename } from "node:path";
import { launch, serveFiles } from "./chromium.js";
import { serve } from "./served.js";

const [file, sample] = process.argv.slice(2);
const [browser, files] = [await launch(), await serveFiles()];
const server = await serve([file], ["--allow-origin", files.origin]);
const page = await browser.newPage();
await page.goto(`${files.origin}/page/`);

async function measure([address, sample]) {
  const { connect } = await import("/dist/browser/index.js");
  const start = performance.now();
  const remote = await connect(address);
  const connecting = (performance.now() - start) / 1000;
  const runs = [];
  while (runs.length < 10) {
    const [starts, seconds] = [{}, {}];
    const onProgress = ({ stage }) => {
      starts[stage] ??= performance.now();
      seconds[stage] = (performance.now() - starts[stage]) / 1000;
    };
    const [result] = await remote.run([sample], { onProgress });
    runs.push({ ...seconds, result });
  }
  return { connect: connecting, runs };
}

const address = `${server.origin}/${basename(file, ".rf")}`;
const times = await page.evaluate(measure, [address, JSON.parse(sample)]);
console.log(JSON.stringify({ ...times, browser: browser.version() }));
await Promise.all([browser.close(), files.stop(), server.stop()]);
