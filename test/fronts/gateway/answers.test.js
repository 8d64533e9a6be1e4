import { expect, test } from 'vitest';
import { quotaHeaders } from '../../../src/http/quota-headers.ts';
import { refusalAnswer } from '../../../src/http/refusal.ts';
import { createLimiter } from '../../../src/index.ts';
import { START, virtualTime } from '../../support/limits.js';

const asMap = (list) =>
  Object.fromEntries(list.flatMap((name, i) => (i % 2 ? [] : [[name, list[i + 1]]])));

function decisions() {
  const limits = {
    burst: { rate: '20/s' },
    'té"nant': { rate: '5000/h', algorithm: 'fixed-window' },
    trial: { rate: '1/s', shadow: true },
  };
  const limiter = createLimiter({ limits, clock: () => START + 1_800_000 });
  const keys = { burst: 'k', 'té"nant': 'k', trial: 'k' };
  return [1, 2].map(() => limiter.consume(keys, { cost: { burst: 13 } }));
}

const POLICY = '"burst";q=20;w=1, "t%c3%a9\\"nant";q=5000;w=3600';

test.each([
  [
    'x-ratelimit',
    {
      'x-ratelimit-limit': '20',
      'x-ratelimit-remaining': '7',
      'x-ratelimit-reset': `${START / 1000 + 1801}`,
    },
  ],
  [
    'draft-6',
    {
      'ratelimit-limit': '20',
      'ratelimit-remaining': '7',
      'ratelimit-reset': '1',
      'ratelimit-policy': '20;w=1, 5000;w=3600',
    },
  ],
  [
    'draft-11',
    { 'ratelimit-policy': POLICY, ratelimit: '"burst";r=7;t=1, "t%c3%a9\\"nant";r=4999;t=1800' },
  ],
  [
    'draft-12',
    {
      'ratelimit-policy': POLICY,
      ratelimit: '"burst";a=7;w=1;c=13, "t%c3%a9\\"nant";a=4999;w=1800',
    },
  ],
])('the %s headers', (style, headers) => {
  for (const decision of decisions())
    expect(asMap(quotaHeaders(decision, [style]))).toEqual(headers);
});

test('Retry-After is rounded up to whole seconds', () => {
  const time = virtualTime();
  const limiter = createLimiter({ rate: '5/min', algorithm: 'fixed-window', clock: time.clock });
  limiter.consume('k', { cost: 5 });
  const waits = [50_000, 50_001, 59_999].map((ms) => {
    time.now = START + ms;
    return asMap(refusalAnswer(limiter.consume('k'), [], 'id').headers)['retry-after'];
  });
  expect(waits).toEqual(['10', '10', '1']);
});

test("a draft's window does not outlast Retry-After", () => {
  const limiter = createLimiter({ rate: '6/min', clock: () => START });
  limiter.consume('k', { cost: 6 });
  expect(asMap(quotaHeaders(limiter.consume('k'), ['draft-12'])).ratelimit).toBe(
    '"default";a=0;w=10',
  );
});

test('a period under a second is stated by the second', () => {
  const decision = createLimiter({ rate: '3/100ms' }).consume('k');
  expect(asMap(quotaHeaders(decision, ['draft-6']))['ratelimit-policy']).toBe('30;w=1');
});
