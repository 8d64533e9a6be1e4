// Written out here because the library loads no package and nothing of Node, and Web Crypto is async.

const isPrime = (n: number): boolean => {
  for (let divisor = 2; divisor * divisor <= n; divisor++) if (n % divisor === 0) return false;
  return true;
};

const PRIMES = Array.from({ length: 310 }, (_, i) => i + 2).filter(isPrime);
const fractionOf = (root: number): number => (root % 1) * 2 ** 32;
const INITIAL = Int32Array.from(PRIMES.slice(0, 8), (prime) => fractionOf(Math.sqrt(prime)));
const ROUNDS = Int32Array.from(PRIMES, (prime) => fractionOf(Math.cbrt(prime)));

const schedule = new Int32Array(64);

const rotate = (word: number, bits: number): number => (word >>> bits) | (word << (32 - bits));

/** The SHA-256 of a text in UTF-16LE, as eight words. */
export function sha256OfUtf16(text: string): Int32Array {
  const state = INITIAL.slice();
  const { length } = text;
  const halfAt = (i: number): number => {
    if (i >= length) return i === length ? 0x8000 : 0;
    const unit = text.charCodeAt(i);
    return ((unit & 0xff) << 8) | (unit >> 8);
  };
  // A block is 32 code units, and the padding takes at least 5.
  for (let start = 0; start < length + 5; start += 32) {
    for (let i = 0; i < 16; i++)
      schedule[i] = (halfAt(start + 2 * i) << 16) | halfAt(start + 2 * i + 1);
    if (start + 32 >= length + 5) schedule[15] = length * 16;
    compress(state);
  }
  return state;
}

function compress(state: Int32Array): void {
  for (let i = 16; i < 64; i++) {
    const early = schedule[i - 15] as number;
    const late = schedule[i - 2] as number;
    schedule[i] =
      (schedule[i - 16] as number) +
      (schedule[i - 7] as number) +
      (rotate(early, 7) ^ rotate(early, 18) ^ (early >>> 3)) +
      (rotate(late, 17) ^ rotate(late, 19) ^ (late >>> 10));
  }
  let a = state[0] as number;
  let b = state[1] as number;
  let c = state[2] as number;
  let d = state[3] as number;
  let e = state[4] as number;
  let f = state[5] as number;
  let g = state[6] as number;
  let h = state[7] as number;
  for (let i = 0; i < 64; i++) {
    const choice = (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g));
    const majority = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    const mixed = (h + choice + (ROUNDS[i] as number) + (schedule[i] as number)) | 0;
    h = g;
    g = f;
    f = e;
    e = (d + mixed) | 0;
    d = c;
    c = b;
    b = a;
    a = (mixed + majority) | 0;
  }
  [a, b, c, d, e, f, g, h].forEach((word, i) => {
    state[i] = (state[i] as number) + word;
  });
}
