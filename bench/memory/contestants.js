import { RateLimiterMemory } from 'rate-limiter-flexible';
import { createLimiter } from 'weirgate';

// Large enough that every decision admits, and slow enough that every key keeps its state.
const BURST = 1e9;
const PERIOD_S = 3600;
// Holding each result stops the compiler from optimising it away.
const kept = { result: undefined };

/** Each gives a loop that makes `count` decisions over `keys`, and says how many it admitted. */
export const contestants = {
  weirgate: () => weirgate({ rate: '100/h', burst: BURST }),
  'weirgate fixed-window': () => weirgate({ rate: `${BURST}/year`, algorithm: 'fixed-window' }),
  'weirgate sliding-window': () => weirgate({ rate: `${BURST}/h`, algorithm: 'sliding-window' }),
  'rate-limiter-flexible'() {
    const limiter = new RateLimiterMemory({ points: BURST, duration: PERIOD_S });
    return async (keyAt, count) => {
      let admitted = 0;
      for (let i = 0; i < count; i++) {
        const result = await limiter.consume(keyAt(i));
 kept.result = result;
        if (result.remainingPoints < BURST) admitted++;
      }
      return admitted;
    };
  },
};

function weirgate(options) {
  const limiter = createLimiter(options);
  return (keyAt, count) => {
    let admitted = 0;
    for (let i = 0; i < count; i++) {
      const result = limiter.consume(keyAt(i));
 kept.result = result;
      if (result.allowed && result.remaining < BURST) admitted++;
    }
    return admitted;
  };
}
