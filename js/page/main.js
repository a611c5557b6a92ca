// The example page: connects to a model, and asks it about a drawing or a form.

/** @import { Cell, Remote } from "ringfold" */
import { connect, RefusedError } from "../dist/browser/index.js";
import { find, sizeText } from "./dom.js";
import { showForm } from "./form.js";
import { clearAnswer, clearSent, showAnswer, showNote, showProgress, showSent } from "./outcome.js";
import { clearPad, fitPad, padValues } from "./pad.js";

const part = (/** @type {string} */ id) => find(id, HTMLElement);
const field = (/** @type {string} */ id) => find(id, HTMLInputElement);
const question = find("question", HTMLFormElement);

/** @type {Remote | undefined} */
let remote;
/** @type {() => Cell[][]} */
let readForm = () => [];
let [canDraw, isDrawing] = [false, false];

/**
 * Does `work` on an event of the element `id`, with the buttons off, and shows its error in `errorId`.
 * @param {string} id
 * @param {"submit" | "click"} event
 * @param {string} errorId
 * @param {() => Promise<void>} work
 */
function on(id, event, errorId, work) {
  part(id).addEventListener(event, async (happening) => {
    happening.preventDefault();
    const buttons = Array.from(document.querySelectorAll("button"));
    for (const button of buttons) button.disabled = true;
    part("error").textContent = part("server-error").textContent = "";
    try {
      await work();
    } catch (fault) {
      const message = fault instanceof Error ? fault.message : `${fault}`;
      part(errorId).textContent = fault instanceof RefusedError ? `Refused: ${message}` : message;
    } finally {
      for (const button of buttons) button.disabled = false;
    }
  });
}

/** @param {string} note */
function disconnect(note) {
  remote?.close();
  remote = undefined;
  question.hidden = part("outcome").hidden = true;
  part("about").textContent = note;
}

/** @param {Remote} remote */
function showModel({ model }) {
  const sizes = `Keys take ${sizeText(model.keyBytes)}, and a question ${sizeText(model.requestBytes)}`;
  part("about").textContent = `Connected. ${sizes}. ${model.parameters}`;
  canDraw = fitPad(model);
  showInput(canDraw);
  clearAnswer("It will appear here.");
  question.hidden = part("outcome").hidden = false;
}

/** @param {boolean} asDrawing */
function showInput(asDrawing) {
  isDrawing = asDrawing;
  part("drawing").hidden = !isDrawing;
  part("fields").hidden = isDrawing;
  part("switch").hidden = !canDraw;
  part("switch").textContent = isDrawing ? "Type the values" : "Draw instead";
  if (isDrawing) part("fields").replaceChildren();
  else if (remote) readForm = showForm(remote.model);
}

on("server", "submit", "server-error", async () => {
  disconnect("");
  const token = field("token").value.trim();
  const names = field("public").value.split(",");
  remote = await connect(field("address").value, {
    ...(token && { token }),
    public: names.map((name) => name.trim()).filter(Boolean),
  });
  clearSent();
  showModel(remote);
});

on("question", "submit", "error", async () => {
  const own = remote;
  if (!own) return;
  clearAnswer("Working…");
  part("outcome").scrollIntoView({ behavior: "smooth", block: "nearest" });
  try {
    const values = isDrawing ? [padValues()] : readForm();
    const entries = own.model.inputs.map(({ name }, at) => {
      const cells = values[at] ?? [];
      return [name, cells.length === 1 ? cells[0] : cells];
    });
    const results = await own.run([Object.fromEntries(entries)], {
      onProgress: showProgress,
      onSend: (sent) => showSent(sent, own.model),
    });
    showAnswer(results.flat(32), own.model, canDraw);
  } catch (fault) {
    showNote("");
    throw fault;
  }
});

on("forget", "click", "server-error", async () => {
  try {
    await remote?.forget();
  } finally {
    disconnect("");
  }
  disconnect("Your keys are deleted.");
});

part("switch").addEventListener("click", () => showInput(!isDrawing));

part("clear").addEventListener("click", () => {
  if (isDrawing) clearPad();
  else question.reset();
  part("error").textContent = "";
  clearAnswer("It will appear here.");
});

// A link may fill in the address. Connecting is left to the user.
field("address").value =
  new URLSearchParams(location.search).get("model") ?? field("address").value;
