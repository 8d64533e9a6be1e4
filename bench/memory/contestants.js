import { RateLimiterMemory } from 'rate-limiter-flexible';
import { createLimiter } from 'weirgate';

// Large enough that every decision admits, and slow enough that every key keeps its state.
const CAPACITY = 1e9;
// Holding each result stops the compiler from optimising it away.
const kept = { result: undefined };

/** Each gives a loop that decides once for each of `keys`, and says how many it charged. */
export const contestants = {
  weirgate: () => weirgate({ rate: '100/h', burst: CAPACITY }),
  'weirgate fixed-window': () => weirgate({ rate: `${CAPACITY}/day`, algorithm: 'fixed-window' }),
  'weirgate sliding-window': () => weirgate({ rate: `${CAPACITY}/h`, algorithm: 'sliding-window' }),
  'rate-limiter-flexible'() {
    const limiter = new RateLimiterMemory({ points: CAPACITY, duration: 3600 });
    return async (keys) => {
      let charged = 0;
      for (let i = 0; i < keys.length; i++) {
        const result = await limiter.consume(keys[i]);
        if (result.remainingPoints < CAPACITY) charged++;
        kept.result = result;
      }
      return charged;
    };
  },
};

function weirgate(options) {
  const limiter = createLimiter(options);
  return (keys) => {
    let charged = 0;
    for (let i = 0; i < keys.length; i++) {
      const result = limiter.consume(keys[i]);
      if (result.allowed && result.remaining < CAPACITY) charged++;
      kept.result = result;
    }
    return charged;
  };
}
