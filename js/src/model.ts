// What a client file says of its model: as the WebAssembly describes it, and as a user sees it.

import { RingfoldError } from "./errors.js";

/** The name of a class. */
export type Label = string | number | boolean;

/** One argument that the client gives. */
export interface Input {
  name: string;
  shape: number[];
  /** Whether it travels in the clear. */
  isPublic: boolean;
}

/** One element of an argument, and what it takes. */
export interface Column {
  /** Empty if it has none. */
  name: string;
  /** The bounds of a number. They may be infinite. */
  low: number;
  high: number;
  isWhole: boolean;
  isText: boolean;
  /** The texts or the numbers that the model tells apart. */
  categories: (string | number | null)[];
  /** Whether it takes only its categories. */
  isClosed: boolean;
  takesMissing: boolean;
  /** Whether it takes anything, and may be left out of a row. */
  isIgnored: boolean;
}

/** A served model. Its texts come from the server, so show them as text and never as markup. */
export interface Model {
  /** The identity of one compilation. */
  id: string;
  /** The scheme's parameters, for people. */
  parameters: string;
  /** The arguments that the client gives. Those that the server holds are left out. */
  inputs: Input[];
  /** One for each element of each input, in order; none if there are more than 65,536. */
  columns: Column[];
  /** The shape of each result of one sample. */
  outputShapes: number[][];
  /** The name of each result, if the source gives them in one dict or record. */
  outputNames: string[] | null;
  /** A classifier's classes, or null. */
  classes: Label[] | null;
  /** The largest absolute error of a result. */
  tolerance: number;
  /** The samples that share the ciphertexts of one run. */
  batchSize: number;
  keyBytes: number;
  /** The bytes that one run sends, and those that it gets back. */
  requestBytes: number;
  replyBytes: number;
}

interface DescribedInput extends Input {
  isWhole: boolean;
  /** Along `axis`, or one pair for all elements. Null is infinite. */
  bounds: [number | null, number | null][];
  axis: number | null;
}

interface TableColumn {
  name?: string;
  texts?: (string | null)[];
  numbers?: number[];
  is_closed?: boolean;
  takes_missing?: boolean;
}

/** What `Plan.describe` gives. All of it has been checked, but for what is `unknown`. */
export interface Description extends Omit<Model, "inputs" | "columns" | "classes"> {
  parametersId: string;
  inputs: DescribedInput[];
  table: { columns: TableColumn[]; classes?: { names: Label[]; rule: string } } | null;
  isFlooded: boolean;
  /** The samples of one request. */
  samplesAtOnce: number;
  /** Those of the arguments that the server gives. */
  boundSamples: number;
  columnNames: unknown;
  convention: {
    results?: unknown;
    rows?: { joins?: unknown };
    methods?: { hides_last?: unknown };
    integer_types?: Record<string, unknown>;
  } | null;
}

const MOST_COLUMNS = 2 ** 16;
/** Of one sample's arguments, and of its results. */
const MOST_ELEMENTS = 2 ** 24;
export const MOST_RUN_BYTES = 256e6;

/** The number of elements in a tensor of `shape`. */
export function sizeOf(shape: readonly number[]): number {
  return shape.reduce((size, extent) => size * extent, 1);
}

/** The number of elements in tensors of `shapes`. */
export function totalSize(shapes: readonly number[][]): number {
  return shapes.reduce((sum, shape) => sum + sizeOf(shape), 0);
}

/** Refuses a model whose runs are too large for WebAssembly's memory. */
export function checkSizes(own: Description): void {
  const limits: [string, number, number][] = [
    ["bytes in one run", Math.max(own.requestBytes, own.replyBytes), MOST_RUN_BYTES],
    ["numbers in one sample", extent(own.inputs.map((input) => input.shape)), MOST_ELEMENTS],
    ["numbers in one result", extent(own.outputShapes), MOST_ELEMENTS],
  ];
  for (const [what, asked, most] of limits) {
    if (!(asked <= most)) {
      const message = `the client file asks for ${asked} ${what}, and the limit is ${most}`;
      throw new RingfoldError("limit", message);
    }
  }
}

/** As `totalSize`, but an empty tensor counts too, since it still takes nested arrays. */
function extent(shapes: number[][]): number {
  return totalSize(shapes.map((shape) => shape.map((own) => Math.max(own, 1))));
}

/** The model as a user sees it. */
export function modelOf(own: Description): Model {
  const { id, parameters, tolerance, batchSize, keyBytes, requestBytes, replyBytes } = own;
  const hidesLast = own.convention?.methods?.hides_last === true && own.outputShapes.length > 1;
  const shapes = own.outputShapes.map((_, at) => sampleShape(own, at));
  const classes = own.table?.classes;
  const width = classes?.rule === "largest" ? classes.names.length : 1;
  const isOneRow = sizeOf(own.outputShapes.at(-1) ?? []) === width;
  return {
    ...{ id, parameters, tolerance, batchSize, keyBytes, requestBytes, replyBytes },
    inputs: own.inputs.map(({ name, shape, isPublic }) => ({ name, shape, isPublic })),
    columns: columnsOf(own),
    outputShapes: hidesLast ? shapes.slice(0, -1) : shapes,
    outputNames: namesIn(own.convention?.results, shapes.length),
    classes: classes && isOneRow ? classes.names : null,
  };
}

/** The shape of the result at `position`, without the axis along which the source joins rows. */
function sampleShape(own: Description, position: number): number[] {
  const shape = own.outputShapes[position] ?? [];
  const joins = own.convention?.rows?.joins;
  const join: unknown = Array.isArray(joins) ? joins[position] : null;
  const [joined, axis] = Array.isArray(join) ? join : [];
  const isExtent = (extent: number) => Number.isInteger(extent) && extent > 0;
  if (Array.isArray(joined) && joined.length <= 32 && joined.every(isExtent)) {
    const rest = joined.filter((_, at) => at !== axis);
    return sizeOf(rest) === sizeOf(shape) ? rest : shape;
  }
  const first = own.inputs[0]?.shape ?? [];
  return first.length > 1 && first[0] === 1 && shape[0] === 1 ? shape.slice(1) : shape;
}

function columnsOf(own: Description): Column[] {
  const count = totalSize(own.inputs.map((input) => input.shape));
  if (count > MOST_COLUMNS) {
    if (own.table === null) return [];
    throw new RingfoldError("limit", `the table has ${count} columns, past ${MOST_COLUMNS}`);
  }
  const given = own.columnNames;
  const names = Array.isArray(given) && given.length === count ? given : [];
  const columns: Column[] = [];
  for (const { name, shape, bounds, axis, isWhole } of own.inputs) {
    const [size, stride] = [sizeOf(shape), sizeOf(shape.slice((axis ?? 0) + 1))];
    for (let at = 0; at < size; at++) {
      const [low, high] = bounds[Math.floor(at / stride) % bounds.length] ?? [];
      const cell = own.table?.columns[columns.length] ?? {};
      const [isClosed, takesMissing] = [cell.is_closed ?? false, cell.takes_missing ?? false];
      const fromExamples: unknown = names[columns.length];
      columns.push({
        name: typeof fromExamples === "string" ? fromExamples : cell.name || (size > 1 ? "" : name),
        low: low ?? -Infinity,
        high: high ?? Infinity,
        isWhole,
        isText: cell.texts !== undefined,
        categories: cell.texts ?? cell.numbers ?? [],
        isClosed,
        takesMissing,
        isIgnored: cell.texts?.length === 0 && takesMissing && !isClosed,
      });
    }
  }
  return columns;
}

/** The keys of the source's `nesting`, if each stands for one of its `count` results. */
function namesIn(nesting: unknown, count: number): string[] | null {
  const [, parts, keys] = Array.isArray(nesting) ? nesting : [];
  const isFlat = Array.isArray(parts) && parts.every((part) => part?.[0] === "result");
  return isFlat && Array.isArray(keys) && keys.length === count ? keys.map(String) : null;
}
