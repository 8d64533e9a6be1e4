/** A distinct IPv4 address for each number, as one flat string like those that a socket gives. */
export const addressOf = (n) => [10, (n >> 16) & 255, (n >> 8) & 255, n & 255].join('.');

/** Keys in a fixed order that has nothing to do with where they lie in memory. */
export function shuffledKeys(count) {
  const keys = Array.from({ length: count }, (_, n) => addressOf(n));
  return keys.map((_, n) => keys[(n * 48_271) % count]);
}
