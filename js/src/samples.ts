// From a user's samples to the numbers that the prologue takes.
//
// A missing value is NaN, and a text is its position among its column's categories, or UNKNOWN.
// `ringfold_dialects::table` fixes that. The WebAssembly checks the numbers against their bounds.

import { RingfoldError } from "./errors.js";
import { type Column, type Description, type Input, type Model, sizeOf } from "./model.js";

/** One element. Text, null and NaN are for the columns of a table. */
export type Cell = number | boolean | string | null | undefined;
/** A tensor: nested arrays of its shape, or one flat array, which may be a typed one. */
export type Values = Cell | ArrayLike<number> | readonly Values[];
/** The one argument, a list of the arguments, or an object by the names of columns or arguments. */
export type Sample = Values | { readonly [name: string]: Values };

const UNKNOWN = -1;

/** The numbers of each of `samples`. `model` is that of `description`. */
export function numbersOf(
  samples: readonly Sample[],
  model: Model,
  description: Description,
): Float64Array[] {
  if (!Array.isArray(samples)) throw misfit("give a list of samples; for one, pass [sample]");
  const types = description.convention?.integer_types ?? {};
  return Array.from(samples, (sample: Sample, index) => {
    try {
      const numbers: number[] = [];
      for (const [input, cells] of argumentsOf(sample, model)) {
        for (const [at, cell] of cells.entries()) {
          const column = model.columns[numbers.length];
          const number = numberOf(cell, column);
          if (number === null || !isOfType(number, types[input.name])) {
            const place = column?.name ? `the column "${column.name}"` : placeIn(input, at);
            const wanted = number === null ? "numbers" : types[input.name];
            throw misfit(`${place} takes ${wanted}, and holds ${shown(cell)}`);
          }
          numbers.push(number);
        }
      }
      return Float64Array.from(numbers);
    } catch (fault) {
      throw fault instanceof RingfoldError ? misfit(`sample ${index}: ${fault.message}`) : fault;
    }
  });
}

/** Each input with its elements, in order. */
function argumentsOf(sample: Sample, { inputs, columns }: Model): [Input, unknown[]][] {
  const names = inputs.map((input) => input.name);
  const listed = JSON.stringify(names);
  // The client file gives the order and the columns, so by either a secret could take a public place.
  const hasPublic = inputs.some((input) => input.isPublic);
  const each = (given: unknown[]) =>
    inputs.map((input, at): [Input, unknown[]] => [input, elements(given[at], input)]);
  if (typeof sample !== "object" || sample === null || isList(sample)) {
    if (hasPublic)
      throw misfit(`the model has a public argument, so give an object with ${listed}`);
    if (inputs.length === 1) return each([sample]);
    if (isList(sample) && sample.length === inputs.length) return each(Array.from(sample));
    throw misfit(`the model takes ${inputs.length} arguments: ${listed}`);
  }
  const row = sample as Record<string, unknown>;
  const has = (name: string) => Object.hasOwn(row, name);
  const areNamed = new Set(["", ...columns.map(({ name }) => name)]).size > columns.length;
  const lacking = columns.find((column) => !has(column.name) && !column.isIgnored);
  if (!hasPublic && columns.length > 0 && areNamed && !(lacking && names.every(has))) {
    if (lacking) throw misfit(`it has no column "${lacking.name}"`);
    const cells = columns.map(({ name }) => (has(name) ? row[name] : null));
    return inputs.map((input) => [input, cells.splice(0, sizeOf(input.shape))]);
  }
  const given = Object.keys(row);
  if (given.length !== names.length || !names.every(has)) {
    throw misfit(`the model takes the arguments ${listed}, and was given ${JSON.stringify(given)}`);
  }
  return each(names.map((name) => row[name]));
}

/** The elements of `given`, which is flat or has the input's shape, but for axes of one element. */
function elements(given: unknown, { name, shape }: Input): unknown[] {
  const found: number[] = [];
  let level = [given];
  while (isList(level[0]) && found.length <= shape.length + 1) {
    const { length } = level[0];
    found.push(length);
    level = level.flatMap((own) => {
      if (isList(own) && own.length === length) return Array.from(own);
      throw misfit(`the rows of ${name} have different lengths`);
    });
  }
  const squeezed = (own: number[]) => own.filter((extent) => extent !== 1).join();
  if ([squeezed(shape), squeezed([sizeOf(shape)])].includes(squeezed(found))) return level;
  const hint = found.length === 0 ? "; for one sample, pass [sample]" : "";
  throw misfit(`${name} has the shape [${found}], but the model takes [${shape}]${hint}`);
}

/** Null if `cell` is of a type that the column does not take. */
function numberOf(cell: unknown, column: Column | undefined): number | null {
  const isAbsent = cell === null || cell === undefined;
  if (column?.isText) {
    // Python's None can be a category of its own, but JSON has no other way to say that a cell is missing.
    if (isAbsent && column.takesMissing) return Number.NaN;
    const position = column.categories.indexOf(isAbsent ? null : (cell as string));
    if (position >= 0) return position;
    return isAbsent || Number.isNaN(cell) ? Number.NaN : UNKNOWN;
  }
  if (isAbsent) return Number.NaN;
  return ["number", "boolean", "bigint"].includes(typeof cell) ? Number(cell) : null;
}

/** Whether `number` is of the integer `type` that the source was traced with, if there is one. */
function isOfType(number: number, type: unknown): boolean {
  if (type === "bool") return number === 0 || number === 1;
  const [, unsigned, bits] = (typeof type === "string" && /^(u?)int(\d+)$/.exec(type)) || [];
  if (bits === undefined) return true;
  const low = unsigned ? 0 : -(2 ** (Number(bits) - 1));
  return Number.isInteger(number) && number >= low && number < low + 2 ** Number(bits);
}

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || (ArrayBuffer.isView(value) && "length" in value);
}

function placeIn(input: Input, element: number): string {
  return `element ${element} of ${input.name}`;
}

function shown(cell: unknown): string {
  if (typeof cell === "string") return JSON.stringify(cell);
  return typeof cell === "object" && cell !== null ? "an object or a list" : String(cell);
}

function misfit(message: string): RingfoldError {
  return new RingfoldError("input", message);
}
