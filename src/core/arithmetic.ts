// Whole-number arithmetic that stays exact when a product passes what a double can hold.

const EXACT_BELOW = 2 ** 52;

/** ⌊(a × b + c) ÷ divisor⌋, where the sum is not negative. */
export function quotient(a: number, b: number, c: number, divisor: number): number {
  const product = a * b;
  if (product < EXACT_BELOW) return Math.floor((product + c) / divisor);
  return Number((BigInt(a) * BigInt(b) + BigInt(c)) / BigInt(divisor));
}

/** (a × b + c) mod divisor, where the sum is not negative. */
export function remainder(a: number, b: number, c: number, divisor: number): number {
  const product = a * b;
  if (product < EXACT_BELOW) return product + c - Math.floor((product + c) / divisor) * divisor;
  return Number((BigInt(a) * BigInt(b) + BigInt(c)) % BigInt(divisor));
}

export function greatestCommonDivisor(a: number, b: number): number {
  return b === 0 ? a : greatestCommonDivisor(b, a % b);
}
