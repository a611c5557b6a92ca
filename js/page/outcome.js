// What a question leads to: its progress, the files that left, and the answer.

/** @import { Model, Progress, Sent } from "ringfold" */
import { element, find, sizeText } from "./dom.js";

const STAGES = {
  keys: "Make keys, once",
  upload: "Upload keys, once",
  encrypt: "Encrypt",
  evaluate: "Server computes",
  decrypt: "Decrypt",
};
const MOST_SCORES = 12;
const MOST_SENT = 4;

const answer = find("answer", HTMLElement);
const [steps, sent] = [find("steps", HTMLElement), find("sent", HTMLElement)];

/** @type {Map<string, { bar: HTMLProgressElement, time: HTMLElement, start: number }>} */
const shown = new Map();

/** @param {string} note What stands in place of an answer. */
export function clearAnswer(note) {
  shown.clear();
  steps.replaceChildren();
  steps.hidden = true;
  showNote(note);
}

/** @param {string} note */
export function showNote(note) {
  answer.replaceChildren(element("p", { className: "soft" }, note));
}

export function clearSent() {
  sent.replaceChildren(element("li", { className: "none" }, "No key and no input yet."));
}

/** @param {Progress} progress */
export function showProgress({ stage, done, total }) {
  let step = shown.get(stage);
  if (!step) {
    const [bar, time] = [element("progress"), element("span", { className: "figure" })];
    bar.ariaLabel = STAGES[stage];
    steps.append(element("li", {}, element("span", {}, STAGES[stage]), bar, time));
    steps.hidden = false;
    step = { bar, time, start: performance.now() };
    shown.set(stage, step);
  }
  step.bar.value = total > 0 ? done / total : 1;
  step.time.textContent = `${((performance.now() - step.start) / 1000).toFixed(2)} s`;
}

/**
 * @param {Sent} event
 * @param {Model} model
 */
export async function showSent({ what, file }, { inputs }) {
  const clear = inputs.filter((input) => input.isPublic).map((input) => input.name);
  const request = clear.length > 0 ? `Your input, with ${clear.join(", ")} in the clear` : null;
  const title = what === "keys" ? "Evaluation keys" : (request ?? "Your input, encrypted");
  const bytes = element("code");
  sent.querySelector(".none")?.remove();
  sent.append(element("li", {}, element("strong", {}, title), ` · ${sizeText(file.size)}`, bytes));
  // The keys are first, and stay.
  if (sent.children.length > MOST_SENT) sent.children[1]?.remove();
  const middle = Math.floor(file.size / 2);
  const some = new Uint8Array(await file.slice(middle, middle + 32).arrayBuffer());
  bytes.textContent = Array.from(some, (byte) => byte.toString(16).padStart(2, "0")).join(" ");
}

/**
 * Shows the numbers of one sample's results, as scores of classes if they are that.
 * @param {number[]} scores
 * @param {Model} model
 * @param {boolean} isDigit
 */
export function showAnswer(scores, { classes, tolerance }, isDigit) {
  const places = Math.min(Math.max(Math.ceil(-Math.log10(tolerance)), 0), 10);
  const figure = (/** @type {number} */ score) => score.toFixed(places);
  const note = element("p", { className: "soft" }, `Within ±${+tolerance.toPrecision(2)}`);
  if (scores.length === 1) {
    answer.replaceChildren(element("p", { className: "best" }, scores.map(figure).join()), note);
    return;
  }
  const areClasses = classes ? classes.length === scores.length : isDigit && scores.length === 10;
  const labels = areClasses ? classes : null;
  const rows = scores.map((score, at) => ({ score, name: `${labels?.[at] ?? at}` }));
  const parts = [];
  if (areClasses) {
    rows.sort((a, b) => b.score - a.score);
    const near = rows.filter(({ score }) => score + 2 * tolerance >= (rows[0]?.score ?? 0));
    const names = near.slice(0, 3).map(({ name }) => name);
    parts.push(element("p", { className: "best" }, names.join(" or ") + (near[3] ? " or …" : "")));
  }
  const listed = rows.slice(0, areClasses ? 5 : MOST_SCORES);
  const low = rows.reduce((least, { score }) => Math.min(least, score), 0);
  const high = rows.reduce((most, { score }) => Math.max(most, score), areClasses ? 1 : tolerance);
  const lines = listed.map(({ score, name }) => {
    const bar = element("progress", { value: (score - low) / (high - low), ariaHidden: "true" });
    const number = element("span", { className: "figure" }, figure(score));
    return element("li", {}, element("span", {}, name), bar, number);
  });
  if (listed.length < rows.length) note.append(`; ${listed.length} of ${rows.length} are shown`);
  answer.replaceChildren(...parts, element("ol", { className: "scores" }, ...lines), note);
}
