// The package and its page in Chromium, on a phone's screen.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { CHROMIUM, launch, serveFiles } from "./chromium.js";
import { assertNear, casesOf, modelFile, serve } from "./served.js";

const MARKUP = "<img src=x id=injected>";
const ring = (x, y, width, height) =>
  Array.from({ length: 17 }, (_, at) => [
    x + width * Math.sin((at * Math.PI) / 8),
    y - height * Math.cos((at * Math.PI) / 8),
  ]);
const points = (text) => text.split(" ").map((pair) => pair.split(",").map(Number));
/** One stroke for each, in hundredths of the pad. They differ in size and place. */
const DRAWINGS = {
  0: ring(50, 50, 20, 35),
  2: points("12,20 20,10 32,12 35,22 28,38 12,55 42,55"),
  3: points("35,20 55,15 66,28 48,47 68,62 58,82 33,80"),
  6: points("62,12 45,30 36,60 42,82 60,84 68,68 56,54 38,62"),
};

describe("in Chromium", { skip: !CHROMIUM && "RINGFOLD_CHROMIUM is not set" }, () => {
  let browser, files, server;
  before(async () => {
    [browser, files] = [await launch(), await serveFiles()];
    const names = ["digits", "churn", "guarded", "distance"];
    server = await serve(names.map(modelFile), ["--allow-origin", files.origin]);
  });
  after(() => Promise.all([browser?.close(), files?.stop(), server?.stop()]));

  /** The page for the model `name`, in a new profile. */
  async function opened(t, name, origin = files.origin) {
    const page = await browser.newPage({ viewport: { width: 360, height: 740 } });
    const faults = [];
    page.on("pageerror", (fault) => faults.push(fault.message));
    page.setDefaultTimeout(120_000);
    t.after(() => page.close().then(() => assert.deepEqual(faults, [])));
    await page.goto(`${origin}/page/?model=${server.origin}/${name}`);
    return page;
  }

  async function press(page, id) {
    await page.click(id);
    await page.waitForSelector("#connect:enabled");
  }

  async function assertFits(page) {
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  }

  /** Runs `samples` in the page, by the package alone. */
  const run = (page, name, samples, options = {}) =>
    page.evaluate(
      async ([address, samples, options]) => {
        const [{ connect }, sent] = [await import("/dist/browser/index.js"), []];
        const remote = await connect(address, { ...options, onSend: (it) => sent.push(it.what) });
        const results = await remote.run(samples).catch((refusal) => refusal.samples ?? refusal);
        return { sent, results, tolerance: remote.model.tolerance };
      },
      [`${server.origin}/${name}`, samples, options],
    );

  const storedKeys = (page) =>
    page.evaluate(async () => {
      const done = (asked) =>
        new Promise((resolve) => asked.addEventListener("success", () => resolve(asked.result)));
      const database = await done(indexedDB.open("ringfold"));
      return done(database.transaction("secret-keys").objectStore("secret-keys").getAllKeys());
    });

  test("a worker holds the key, and IndexedDB keeps it through a reload", async (t) => {
    const [page, { samples, results }] = [await opened(t, "digits"), casesOf("digits")];
    const uploads = [];
    page.on("request", (it) => it.method() === "PATCH" && uploads.push(it.url()));
    const sent = async (options) => {
      const outcome = await run(page, "digits", samples, options);
      assertNear(outcome.results, results, outcome.tolerance);
      return outcome.sent;
    };
    assert.deepEqual(await sent(), ["keys", "request"]);
    assert.equal(page.workers().length, 1);
    await page.reload();
    assert.deepEqual(await sent(), ["request"]);
    await fetch(uploads[0].replace(/\/uploads.*/, ""), { method: "DELETE" });
    assert.deepEqual(await sent(), ["keys", "request"]);
    assert.equal(uploads.at(-1).split("uploads")[0], uploads[0].split("uploads")[0]);
    assert.deepEqual(await sent({ secretKey: null }), ["keys", "request"]);
    const names = (await storedKeys(page)).map(([name]) => name);
    assert.deepEqual(names, [`${server.origin}/digits`]);
  });

  test("it works inside a worker of the page's own", async (t) => {
    const [page, { samples, results }] = [await opened(t, "churn"), casesOf("churn")];
    const found = await page.evaluate(
      (question) =>
        new Promise((resolve, onerror) => {
          const worker = new Worker("/tests/own-worker.js", { type: "module" });
          Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror });
          worker.postMessage(question);
        }),
      [`${server.origin}/churn`, samples],
    );
    assertNear(found, results, 0.002);
  });

  test("the guard refuses a sample", async (t) => {
    const samples = [casesOf("guarded").samples[0], [0.9, -0.9]];
    assert.deepEqual((await run(await opened(t, "guarded"), "guarded", samples)).results, [1]);
  });

  test("the page reads drawn digits, shows what left, and deletes its keys", async (t) => {
    const page = await opened(t, "digits");
    await press(page, "#connect");
    await press(page, "#ask");
    assert.equal(await page.textContent("#error"), "Draw a digit first.");
    for (const [digit, stroke] of Object.entries(DRAWINGS)) {
      await page.click("#clear");
      // Hovering waits until the page has stopped scrolling.
      await page.hover("#pad");
      const { x, y, width } = await page.locator("#pad").boundingBox();
      for (const [at, [across, down]] of stroke.entries()) {
        await page.mouse.move(x + (across * width) / 100, y + (down * width) / 100);
        if (at === 0) await page.mouse.down();
      }
      await page.mouse.up();
      await press(page, "#ask");
      assert.equal(await page.textContent(".best"), digit);
    }
    const sent = await page.locator("#sent strong").allTextContents();
    assert.deepEqual([...new Set(sent)], ["Evaluation keys", "Your input, encrypted"]);
    const bars = page.locator("#steps progress");
    assert.deepEqual(await bars.evaluateAll((all) => all.map((bar) => bar.value)), [1, 1, 1]);
    await assertFits(page);

    const { samples, results } = casesOf("digits");
    await page.click("#switch");
    await page.fill("textarea", samples[0].join(", "));
    await press(page, "#ask");
    assert.equal(await page.textContent(".best"), `${results[0].indexOf(Math.max(...results[0]))}`);

    await press(page, "#forget");
    assert.equal(await page.textContent("#about"), "Your keys are deleted.");
    assert.deepEqual(await storedKeys(page), []);
  });

  test("the page makes a table's form, and the server's text stays text", async (t) => {
    const [page, { samples, results }] = [await opened(t, "churn"), casesOf("churn")];
    const [plan, years, calls] = Object.values(samples[0]);
    assert.equal(years, null);
    assert.equal(await page.isVisible("#outcome"), false);
    await press(page, "#connect");
    assert.equal(await page.isVisible("#pad"), false);
    assert.ok((await page.locator("option").allTextContents()).includes(MARKUP));
    await page.selectOption("select", { label: plan });
    await page.getByLabel(`calls ${MARKUP}`).fill(`${calls}`);
    await press(page, "#ask");
    const shown = await page
      .locator(".scores li", { hasText: MARKUP })
      .locator(".figure")
      .innerText();
    assertNear(Number(shown), results[0][0], 0.002);

    await page.getByLabel(`calls ${MARKUP}`).fill("1000000");
    await press(page, "#ask");
    assert.match(await page.textContent("#error"), /^Refused: the column "calls <img.* outside/);
    assert.equal(await page.locator("img, .best").count(), 0);
    await assertFits(page);
  });

  test("the page sends in the clear only what its user names, and says so", async (t) => {
    const page = await opened(t, "distance");
    await press(page, "#connect");
    assert.match(await page.textContent("#server-error"), /"centre".* in the clear/);
    await page.click("summary");
    await page.fill("#public", "centre");
    await press(page, "#connect");
    for (const at of [1, 2, 3, 4]) {
      await page.getByLabel(`x ${at}`).fill(`${at}`);
      await page.getByLabel(`centre ${at} (sent in the clear)`).fill("1");
    }
    await press(page, "#ask");
    assertNear(Number(await page.textContent(".best")), 14, 0.02);
    assert.match(await page.textContent("#sent"), /with centre in the clear/);
  });

  test("a page whose origin is not listed learns what to ask for", async (t) => {
    const other = await serveFiles();
    t.after(() => other.stop());
    const page = await opened(t, "digits", other.origin);
    await press(page, "#connect");
    assert.ok((await page.textContent("#server-error")).includes(`--allow-origin ${other.origin}`));
  });
});
