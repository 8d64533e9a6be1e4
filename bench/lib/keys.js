import { seededDraws } from '../../test/support/random.js';

/** A distinct IPv4 address for each number, as one flat string like those that a socket gives. */
export const addressOf = (n) => [10, (n >> 16) & 255, (n >> 8) & 255, n & 255].join('.');

/** `length` draws from `distinct` keys, at random but the same in every run. */
export function randomKeys(distinct, length, keyOf = addressOf) {
  const keys = Array.from({ length: distinct }, (_, n) => keyOf(n));
  const draw = seededDraws(1);
  return Array.from({ length }, () => keys[draw(distinct)]);
}
