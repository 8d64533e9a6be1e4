import { createLimiter } from '../../src/index.ts';

const STYLES = {
  openai: {
    nameOf: (unit, figure) => `x-ratelimit-${figure}-${unit}`,
    resetOf: (ms) =>
      ms < 1000 ? `${ms}ms` : `${Math.floor(ms / 60_000)}m${(ms % 60_000) / 1000}s`,
  },
  anthropic: {
    nameOf: (unit, figure) => `anthropic-ratelimit-${unit}-${figure}`,
    resetOf: (ms) => new Date(Date.now() + ms + 999).toISOString().replace(/\.\d+/, ''),
  },
};

/** The statuses and quota headers of a provider that limits requests and tokens. */
export function limitedProvider(style, rates, tokensPerCall) {
  const { nameOf, resetOf } = STYLES[style];
  const limits = { requests: { rate: rates.requests }, tokens: { rate: rates.tokens } };
  const limiter = createLimiter({ limits, clock: Date.now });
  const cost = { requests: 1, tokens: tokensPerCall };
  return {
    refusals: 0,
    answer() {
      const decision = limiter.consume({ requests: 'all', tokens: 'all' }, { cost });
      const headers = { date: new Date().toUTCString(), 'content-type': 'application/json' };
      for (const [unit, { capacity, remaining, resetMs }] of Object.entries(decision.limits)) {
        headers[nameOf(unit, 'limit')] = capacity;
        headers[nameOf(unit, 'remaining')] = remaining;
        headers[nameOf(unit, 'reset')] = resetOf(resetMs);
      }
      if (decision.allowed) return { status: 200, headers };
      this.refusals++;
      headers['retry-after'] = Math.ceil(decision.retryAfterMs / 1000);
      if (style === 'openai') headers['retry-after-ms'] = decision.retryAfterMs;
      return { status: 429, headers };
    },
  };
}
