// Whole-number arithmetic that stays exact when a product passes what a double can hold.

const EXACT_BELOW = 2 ** 52;

/** ⌊(a × b + c) ÷ divisor⌋, where the sum is not negative. */
export function quotient(a: number, b: number, c: number, divisor: number): number {
  const product = a * b;
  if (product >= EXACT_BELOW) return Number(wideSum(a, b, c) / BigInt(divisor));
  // Most rates reduce to one token in some time, and a division is the slowest step of a decision.
  return divisor === 1 ? product + c : Math.floor((product + c) / divisor);
}

/** (a × b + c) mod divisor, where the sum is not negative. */
export function remainder(a: number, b: number, c: number, divisor: number): number {
  const product = a * b;
  if (product >= EXACT_BELOW) return Number(wideSum(a, b, c) % BigInt(divisor));
  return product + c - Math.floor((product + c) / divisor) * divisor;
}

function wideSum(a: number, b: number, c: number): bigint {
  return BigInt(a) * BigInt(b) + BigInt(c);
}

export function greatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestCommonDivisor(b, a % b);
}
