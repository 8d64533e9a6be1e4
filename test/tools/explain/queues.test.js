import { expect, test } from 'vitest';
import { loadPolicy } from '../../../src/config/load.ts';
import { explainRequest } from '../../../src/tools/explain/explanation.ts';
import { consumer } from '../../support/callers.js';
import { weirgate } from '../../support/processes.js';
import { sentRequest } from '../../support/requests.js';
import { policyOf } from '../replay/logs.js';

const algorithm = 'fair-queue';
const upstream = 'http://api:3000';

const LIMITS = {
  reports: { algorithm, max: 2, match: { path: '/reports/*' }, except: { path: '/reports/tiny' } },
  backend: {
    algorithm,
    by: 'consumer',
    maxWait: '2s',
    plans: { pro: { weight: 4 }, staff: 'unlimited' },
    priority: { high: { path: '/checkout/*' }, low: { header: 'X-Batch' } },
  },
  trial: { algorithm, max: 5, shadow: true, by: 'query:k' },
};

/** Each limit's section, by its name. */
async function explain(path, ...headers) {
  const consumers = { ...consumer('ann', { plan: 'pro' }), ...consumer('sam', { plan: 'staff' }) };
  const policy = await loadPolicy(policyOf(LIMITS, { upstream, consumers }));
  const lines = await explainRequest(policy, sentRequest(path, { headers }));
  const sections = lines.join('\n').split('\n\n');
  return Object.fromEntries(sections.map((text) => [text.split(':')[0], text]));
}

test('it gives the pool, key, weight, priority and wait of a queue that applies', async () => {
  const { backend } = await explain('/checkout/1', 'x-api-key', 'key-ann');
  for (const line of [
    'numbers: max auto, weight 4, fair-queue, for the plan pro',
    'by consumer: ann',
    'priority: high, as its path is /checkout/*',
    `for ${upstream}`,
    'longest wait: 2 s',
    'turned away with a 429',
  ])
    expect(backend).toContain(line);
  expect((await explain('/', 'x-batch', '1')).backend).toMatch(/low, as its header is x-batch/i);
  expect((await explain('/')).backend).toMatch(/normal, as it matches neither/);
});

test.each([
  ['/', [], 'reports: does not match, as its path is not /reports/*'],
  ['/reports/tiny', [], 'reports: is lifted, as except[0] matches it'],
  ['/reports/1', [], 'backend: does not apply, as the earlier queue reports matches it'],
  ['/', ['x-api-key', 'key-sam'], 'backend: is lifted for the plan staff'],
])('it says why a queue does not apply: %s %j', async (path, headers, line) => {
  expect(Object.values(await explain(path, ...headers))).toContain(line);
});

test('a shadow applies beside the first queue, and several keys give way to the address', async () => {
  const { trial } = await explain('/reports/1?k=1&k=2');
  expect(trial).toMatch(/applies.*so the address stands in.*pool: 5 seats.*a shadow/s);
});

test('a queue that needs the body is given it', async () => {
  const file = policyOf({ q: { algorithm, by: 'body:model', fingerprint: false } }, { upstream });
  const json = ['-H', 'Content-Type: application/json', '--data'];
  const withBody = async (body) => (await weirgate(['explain', file, '/', ...json, body])).stdout;
  expect(await withBody('{"model":"big"}')).toMatch(/by body:model: big/);
  expect(await withBody('{"model":')).toMatch(/needs its body, which cannot be read/);
});
