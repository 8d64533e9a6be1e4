import { RateLimiterMemory } from 'rate-limiter-flexible';
import { createLimiter } from 'weirgate';

// Large enough that every decision admits, and slow enough that every key keeps its state.
const CAPACITY = 1e9;
// Holding each result stops the compiler from optimising it away.
const kept = { result: undefined };

const BUCKET = { rate: '100/h', burst: CAPACITY };

/** Each gives a loop that decides once for each of `keys`, and says how many it charged. */
export const contestants = {
  weirgate: () => weirgate(BUCKET),
  'weirgate fixed-window': () => weirgate({ rate: `${CAPACITY}/day`, algorithm: 'fixed-window' }),
  'weirgate sliding-window': () => weirgate({ rate: `${CAPACITY}/h`, algorithm: 'sliding-window' }),
  'weirgate under limits': () => weirgate({ limits: { a: BUCKET } }, (key) => ({ a: key })),
  'rate-limiter-flexible': () => peer(1),
  'weirgate, two limits': () =>
    weirgate({ limits: { a: BUCKET, b: BUCKET } }, (key) => ({ a: key, b: key })),
  'rate-limiter-flexible, two calls': () => peer(2),
};

function weirgate(options, keysOf = (key) => key) {
  const limiter = createLimiter(options);
  return (keys) => {
    let charged = 0;
    for (let i = 0; i < keys.length; i++) {
      const result = limiter.consume(keysOf(keys[i]));
      if (result.allowed && result.remaining < CAPACITY) charged++;
      kept.result = result;
    }
    return charged;
  };
}

function peer(limits) {
  const [first, second] = Array.from(
    { length: limits },
    () => new RateLimiterMemory({ points: CAPACITY, duration: 3600 }),
  );
  return async (keys) => {
    let charged = 0;
    for (let i = 0; i < keys.length; i++) {
      if (second) kept.result = await second.consume(keys[i]);
      const result = await first.consume(keys[i]);
      if (result.remainingPoints < CAPACITY) charged++;
      kept.result = result;
    }
    return charged;
  };
}
