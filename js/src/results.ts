// From decrypted numbers to what a user gets: nested arrays, or labels.

import { RefusedError } from "./errors.js";
import type { Decrypted } from "./keyholder.js";
import type { Label, Model } from "./model.js";

/** A tensor as nested arrays. */
export type Nested = number | Nested[];

/** The most samples that a message lists. */
const MOST_NAMED = 10;

/** The result of each sample. With several results, each sample has a list of them. */
export function scoresOf(decrypted: Decrypted, { outputShapes }: Model): Nested[] {
  const { values, count, refused, message } = decrypted;
  const results = Array.from({ length: count }, (_, sample) => {
    let next = sample * (values.length / count);
    const nested = ([extent, ...rest]: number[]): Nested =>
      extent === undefined
        ? (values[next++] as number)
        : Array.from({ length: extent }, () => nested(rest));
    const all = outputShapes.map(nested);
    return all.length === 1 ? (all[0] as Nested) : all;
  });
  if (message !== null) throw new RefusedError(message, refused, results);
  return results;
}

/** The class of each sample. One that the tolerance leaves in doubt is refused. */
export function labelsOf({ labels, refused, message }: Decrypted, classes: Label[]): Label[] {
  const results = labels.map((position) =>
    position === null ? null : (classes[position] ?? null),
  );
  const unknown = results.flatMap((label, sample) => (label === null ? [sample] : []));
  if (unknown.length === 0) return results as Label[];
  const isRefused = new Set(refused);
  const doubtful = unknown.filter((sample) => !isRefused.has(sample));
  const messages = message === null ? [] : [message];
  if (doubtful.length > 0) {
    const more = doubtful.length > MOST_NAMED ? ` and ${doubtful.length - MOST_NAMED} more` : "";
    const named = `sample${doubtful.length > 1 ? "s" : ""} ${doubtful.slice(0, MOST_NAMED).join(", ")}`;
    messages.push(
      `${named}${more}: the best classes are within the tolerance of each other, so the label is in doubt. Decide from the scores`,
    );
  }
  throw new RefusedError(messages.join("\n"), unknown, results);
}
