/** Numbers in [0, 1) from a linear congruential generator. */
export function seededRandom(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
}

/** Gives a function that draws a whole number below its argument. */
export function seededDraws(seed) {
  const random = seededRandom(seed);
  return (below) => Math.floor(random() * below);
}
