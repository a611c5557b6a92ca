// A form made from the client file: a field for each column, or one box for a large argument.

/** @import { Cell, Column, Model } from "ringfold" */
import { element, find } from "./dom.js";

const MOST_FIELDS = 48;
const MOST_CHOICES = 1000;

/**
 * Shows the form for `model`. It gives what reads the form: the elements of each argument.
 * @param {Model} model
 * @returns {() => Cell[][]}
 */
export function showForm({ inputs, columns }) {
  const fields = find("fields", HTMLElement);
  fields.replaceChildren();
  let start = 0;
  const readers = inputs.map(({ name, shape, isPublic }) => {
    const size = shape.reduce((product, extent) => product * extent, 1);
    const own = columns.slice(start, start + size);
    start += size;
    const mark = isPublic ? " (sent in the clear)" : "";
    if (own.length === 0 || (size > MOST_FIELDS && !own.some((column) => column.isText))) {
      const box = element("textarea", { rows: 6, required: true, spellcheck: false });
      const title = `${name}${mark}: ${size} numbers, with commas or spaces between them`;
      fields.append(element("label", { className: "whole" }, title, box));
      return () => (box.value.match(/[^\s,;[\]]+/g) ?? []).map(numberOrText);
    }
    const cells = own.map((column, at) => {
      if (column.isIgnored) return () => null;
      const { control, read } = fieldOf(column, `choices-${start}-${at}`);
      const title = `${column.name || `${name} ${at + 1}`}${isRequired(column) ? "" : " (optional)"}`;
      fields.append(element("label", {}, title + mark, ...control));
      return read;
    });
    return () => cells.map((read) => read());
  });
  return () => readers.map((read) => read());
}

/**
 * @param {Column} column
 * @param {string} id One for its list of suggestions.
 * @returns {{ control: HTMLElement[], read: () => Cell }}
 */
function fieldOf(column, id) {
  const { categories, isClosed, isText, isWhole, takesMissing, low, high } = column;
  const choices = categories.filter((own) => own !== null).sort(byValue);
  const options = choices.slice(0, MOST_CHOICES).map((own) => element("option", {}, `${own}`));
  const required = isRequired(column);
  const missing = takesMissing ? Number.NaN : null;
  if (isClosed && choices.length <= MOST_CHOICES) {
    const none = element("option", { value: "" }, required ? "choose" : "unknown");
    const select = element("select", { required }, none, ...options);
    return { control: [select], read: () => choices[select.selectedIndex - 1] ?? missing };
  }
  const input = element("input", { required, autocomplete: "off" });
  input.setAttribute("list", id);
  if (Number.isFinite(high - low) && !isText) input.placeholder = `${short(low)} to ${short(high)}`;
  if (!isText) Object.assign(input, { type: "number", step: isWhole ? "1" : "any" });
  return {
    control: [input, element("datalist", { id }, ...options)],
    read: () => (input.value === "" ? missing : isText ? input.value : input.valueAsNumber),
  };
}

/** @param {Column} column */
const isRequired = ({ takesMissing, categories }) => !takesMissing && !categories.includes(null);

/** @type {(a: string | number, b: string | number) => number} */
const byValue = (a, b) => (a < b ? -1 : Number(a > b));

/** @param {number} number */
const short = (number) => Number(number.toPrecision(3));

/**
 * What is no number stays text, so that the error can show it.
 * @param {string} word
 */
const numberOrText = (word) => (Number.isNaN(Number(word)) ? word : Number(word));
