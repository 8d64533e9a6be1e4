import { describe, expect, test } from 'vitest';
import { readQuota, retryAfterMs } from '../../src/client/headers.ts';
import { backoff } from '../../src/client.ts';

// Far from this machine's clock.
const date = 'Sun, 06 Nov 2033 08:49:37 GMT';
const NOW = Date.parse(date);
const headersOf = (fields) => new Headers({ date, ...fields });

test.each([
  ['0', 0],
  ['120', 120_000],
  ['2, 5', 5000],
  ['2592000', 2_592_000_000],
  ['Sun, 06 Nov 2033 08:49:40 GMT', 3000],
  ['Sunday, 06-Nov-33 08:49:40 GMT', 3000],
  ['Sun Nov  6 08:49:40 2033', 3000],
  ['Sun, 06 Nov 2033 08:00:00 GMT', 0],
  ...['soon', 'soon 5', '-1', '', '1e3', 'Sun, 99 Nov 2033 08:49:40 GMT'].map((text) => [text]),
])('Retry-After: %s', (text, expected) => {
  expect(retryAfterMs(headersOf({ 'retry-after': text }))).toBe(expected);
});

describe('7 calls left for 30 s', () => {
  const legacy = (reset, prefix = 'x-ratelimit') => ({
    [`${prefix}-remaining`]: '7',
    [`${prefix}-reset`]: reset,
  });
  test.each([
    { ratelimit: '"burst";a=90;w=1, tenant;a=35;w=30;c=5;pk=:YT0wLHc9OQ==:' },
    { ratelimit: '"a, b;r=0";r=7;t=30, "other";r=7;t=2' },
    { ratelimit: '"burst"; r=7; t=30' },
    { ratelimit: 'limit=20, remaining=7, reset=30' },
    { ratelimit: '"broken";r=-1;t=x', ...legacy('30') },
    { 'x-ratelimit-remaining-requests': '7', 'x-ratelimit-reset-requests': '0m29.5s500ms' },
    {
      'anthropic-ratelimit-requests-remaining': '7',
      'anthropic-ratelimit-requests-reset': '2033-11-06T08:50:07Z',
    },
    legacy('30', 'ratelimit'),
    legacy('30', 'x-rate-limit'),
    legacy(`${NOW / 1000 + 30}`),
    legacy(`${NOW + 30_000}`),
    legacy('Sun, 06 Nov 2033 08:50:07 GMT'),
    legacy('2033-11-06T09:50:07+01:00'),
  ])('%j', (fields) => {
    expect(readQuota(headersOf(fields), 1000)).toMatchObject({ remaining: 7, resetMs: 30_000 });
  });

  test('in milliseconds, when told so', () => {
    expect(readQuota(headersOf(legacy('30000')), 1).resetMs).toBe(30_000);
  });

  test('is not believed from a cache', () => {
    expect(readQuota(headersOf({ ...legacy('30'), age: '5' }), 1000)).toBeUndefined();
  });
});

test.each([
  ['full', 0, [0, 0, 0, 0]],
  ['full', 0.5, [50, 100, 200, 250]],
  ['equal', 0.5, [75, 150, 300, 375]],
  ['decorrelated', 0.5, [200, 350, 500, 500]],
  ['decorrelated', 0, [100, 100, 100, 100]],
  ['none', 0.5, [100, 200, 400, 500]],
])('%s jitter with draws of %d', (jitter, draw, expected) => {
  const delays = backoff({ baseDelay: '100ms', maxDelay: 500, jitter, random: () => draw });
  expect(expected.map(() => delays.next().value)).toEqual(expected);
});
