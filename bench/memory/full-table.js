// Floods a memory store with ten times `maxKeys` of one-off keys under a monthly limit, and prints
// what that costs honest newcomers, and the most that a key which keeps returning got through.
import { createLimiter, memoryStore } from 'weirgate';

const MAX_KEYS = Number(process.argv[2] ?? 100_000);
const [HONEST_KEYS, RETURNING_KEYS] = [10_000, 100];

function flood(count, algorithm) {
  const store = memoryStore({ maxKeys: MAX_KEYS });
  const limiter = createLimiter({ rate: `${count}/30d`, algorithm, store, clock: () => 1.8e12 });
  const admitted = new Array(RETURNING_KEYS).fill(0);
  for (let n = 0; n < 10 * MAX_KEYS; n++) {
    limiter.consume(`one-off ${n}`);
    if (n % 10 !== 0) continue;
    const key = (n / 10) % RETURNING_KEYS;
    if (limiter.consume(`returning ${key}`).allowed) admitted[key]++;
  }
  const left = Array.from(
    { length: HONEST_KEYS },
    (_, n) => limiter.peek(`honest ${n}`, { cost: 0 }).remaining,
  );
  return {
    count,
    algorithm,
    mostAdmitted: Math.max(...admitted),
    percentRefused: (100 * left.filter((tokens) => tokens === 0).length) / HONEST_KEYS,
    meanTokensLost: left.reduce((sum, tokens) => sum + count - tokens, 0) / HONEST_KEYS,
  };
}

console.table([
  ...[1, 3, 5, 10, 100].map((count) => flood(count, 'fixed-window')),
  ...['token-bucket', 'sliding-window', 'sliding-log'].map((algorithm) => flood(100, algorithm)),
]);
