import { expect, test } from 'vitest';
import { loadPolicy } from '../../../src/config/load.ts';
import { summaryOf, warningsAbout } from '../../../src/tools/check/review.ts';
import { policyOf } from '../replay/logs.js';

const queue = (more) => ({ algorithm: 'fair-queue', ...more });
const load = (limits) => loadPolicy(policyOf(limits, { upstream: 'http://api' }));
const warningsFor = async (limits) => [...warningsAbout(await load(limits))];
const api = { path: '/api/*' };

test.each([
  [{}, { match: api }],
  [{ match: api }, { match: { path: '/api/reports/*', method: 'POST' } }],
  [{ match: { header: 'x-batch' } }, { match: { header: 'x-batch' } }],
  [{ except: api }, { except: api }],
  [{ plans: { pro: 'unlimited' } }, {}],
])('after a queue with %j, one with %j never applies', async (first, second) => {
  expect(await warningsFor({ a: queue(first), b: queue(second) })).toEqual([
    expect.stringMatching(/^limits.b: never applies, as the earlier queue a /),
  ]);
});

test.each([
  [{ match: api }, {}],
  [{ match: api }, { match: [api, { path: '/apiary' }] }],
  [{ except: api }, { match: api }],
  [{ shadow: true }, {}],
  [{}, { shadow: true }],
])('after a queue with %j, one with %j may apply', async (first, second) => {
  expect(await warningsFor({ a: queue(first), b: queue(second) })).toEqual([]);
});

test('the summary counts fair queues among the limits', async () => {
  const policy = await load({ a: queue(), b: { rate: '1/s' } });
  expect(summaryOf(policy)).toBe('2 limits (1 fair queue), 1 upstream');
});
