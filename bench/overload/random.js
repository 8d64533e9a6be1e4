/** Numbers above 0 and below 1, the same for the same seed. */
export function seededRandom(seed) {
  let state = Math.imul(seed, 2654435761) || 1;
  return () => {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return (((bits ^ (bits >>> 15)) >>> 0) + 0.5) / 2 ** 32;
  };
}
