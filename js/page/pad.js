// The drawing pad. It centres and scales a drawing, as the digits of the usual data sets are.

/** @import { Model } from "ringfold" */
import { find } from "./dom.js";

/** By an image's side: the share of it that a digit fills, and the pen's width as a share of it. */
const STYLES = new Map([
  [8, { fill: 1, pen: 0.17, widest: 0.68 }],
  [28, { fill: 20 / 28, pen: 0.095, widest: 20 / 28 }],
]);
/** A pixel is the mean of a square of so many points a side. */
const FINENESS = 8;

const [pad, preview] = [find("pad", HTMLCanvasElement), find("pixels", HTMLCanvasElement)];
const [paper, ink] = [find("paper", HTMLInputElement), find("ink", HTMLInputElement)];

/** @typedef {[number, number]} Point */
/** @type {Point[][]} */
let strokes = [];
let side = 8;

/**
 * Readies the pad for `model`, and says whether that may take an image of a digit.
 * @param {Model} model
 */
export function fitPad({ inputs, columns }) {
  const isPlain = columns.every((column) => column.categories.length === 0);
  const low = Math.min(...columns.map((column) => column.low));
  const high = Math.max(...columns.map((column) => column.high));
  const own = Math.sqrt(columns.length);
  if (inputs.length !== 1 || !STYLES.has(own) || !isPlain) return false;
  side = own;
  // A client file has bounds, not units. So this is a guess, which the user can correct.
  paper.valueAsNumber = Math.max(low, 0);
  ink.valueAsNumber = (side === 8 ? [16, 1] : [255, 1]).find((usual) => usual <= high) ?? high;
  clearPad();
  return true;
}

export function clearPad() {
  strokes = [];
  redraw();
}

/** The drawing's pixels, row after row. */
export function padValues() {
  if (strokes.length === 0) throw new Error("Draw a digit first.");
  const [from, to] = [paper.valueAsNumber, ink.valueAsNumber];
  const steps = Number.isInteger(from) && Number.isInteger(to) && to - from > 8 ? to - from : 255;
  return coverage().map((share) => from + ((to - from) * Math.round(share * steps)) / steps);
}

/** How much of each pixel the ink covers. */
function coverage() {
  const { fill, pen, widest } = STYLES.get(side) ?? { fill: 1, pen: 0, widest: 1 };
  const size = side * FINENESS;
  const [across, down] = [span(0), span(1)];
  const scale = (size * (fill - pen)) / Math.max(down.length, across.length * 0.7, 1);
  const narrow = Math.min(scale, (size * (widest - pen)) / Math.max(across.length, 1));
  const context = new OffscreenCanvas(size, size).getContext("2d", { willReadFrequently: true });
  if (!context) return [];
  trace(context, size * pen, ([x, y]) => [
    size / 2 + (x - across.middle) * narrow,
    size / 2 + (y - down.middle) * scale,
  ]);
  return Array.from({ length: side * side }, (_, at) => {
    const [left, top] = [(at % side) * FINENESS, Math.floor(at / side) * FINENESS];
    const { data } = context.getImageData(left, top, FINENESS, FINENESS);
    // Black ink leaves the three colours at 0, so the sum is that of the opacities.
    return data.reduce((sum, byte) => sum + byte, 0) / (255 * FINENESS ** 2);
  });
}

/** @param {0 | 1} axis */
function span(axis) {
  const places = strokes.flat().map((point) => point[axis]);
  const [low, high] = [Math.min(...places), Math.max(...places)];
  return { length: high - low, middle: (low + high) / 2 };
}

/**
 * @param {CanvasRenderingContext2D | OffscreenCanvasRenderingContext2D} context
 * @param {number} lineWidth
 * @param {(point: Point) => Point} place
 */
function trace(context, lineWidth, place) {
  Object.assign(context, { lineWidth, lineCap: "round", lineJoin: "round" });
  for (const stroke of strokes) {
    context.beginPath();
    for (const point of stroke) context.lineTo(...place(point));
    context.stroke();
  }
}

function redraw() {
  const [large, small] = [pad.getContext("2d"), preview.getContext("2d")];
  if (!large || !small) return;
  const { color } = getComputedStyle(pad);
  large.reset();
  preview.width = preview.height = side;
  large.strokeStyle = large.fillStyle = small.fillStyle = color;
  if (strokes.length === 0) {
    Object.assign(large, { font: "36px system-ui", textAlign: "center", globalAlpha: 0.45 });
    large.fillText("Draw a digit", pad.width / 2, pad.height / 2);
    return;
  }
  trace(large, pad.width / 14, (point) => point);
  for (const [at, share] of coverage().entries()) {
    small.globalAlpha = share;
    small.fillRect(at % side, Math.floor(at / side), 1, 1);
  }
}

/** @type {(event: PointerEvent) => Point} */
const pointOf = ({ offsetX, offsetY }) => [
  (offsetX * pad.width) / pad.clientWidth,
  (offsetY * pad.height) / pad.clientHeight,
];

pad.addEventListener("pointerdown", (event) => {
  if (!event.isPrimary) return;
  pad.setPointerCapture(event.pointerId);
  const [x, y] = pointOf(event);
  // A line of no length would leave no dot.
  strokes.push([
    [x, y],
    [x, y + 0.1],
  ]);
  redraw();
});

pad.addEventListener("pointermove", (event) => {
  if (!event.isPrimary || !pad.hasPointerCapture(event.pointerId)) return;
  strokes.at(-1)?.push(pointOf(event));
  redraw();
});
