import { expect, test } from 'vitest';
import { as, consumer } from '../../support/callers.js';
import { policyFile } from '../../support/files.js';
import { policyText } from '../../support/gateway.js';
import { weirgate } from '../../support/processes.js';

const POLICY = {
  upstream: 'http://127.0.0.1:3000',
  consumers: consumer('ci', { tenant: 'acme', plan: 'pro' }),
  unknownCallers: 'refuse',
  exempt: [{ path: '/healthz' }],
  limits: {
    api: { rate: '9/h', by: 'tenant', cost: 2, plans: { pro: { rate: '90/h' } } },
    login: { rate: '5/min', by: 'tenant', match: { path: '/login' } },
    pool: { algorithm: 'fair-queue', max: 4, by: 'tenant' },
  },
};

async function explain(...args) {
  const { stdout } = await weirgate(['explain', policyFile(policyText(POLICY)), ...args, '--json']);
  return JSON.parse(stdout);
}

test('explain --json gives the caller, and what each limit would charge', async () => {
  const key = expect.stringContaining('acme');
  expect(await explain('/a', '-H', `x-api-key: ${as('ci').headers['x-api-key']}`)).toMatchObject({
    client: '192.0.2.1',
    caller: { consumer: 'ci', tenant: 'acme', plan: 'pro' },
    upstreams: ['http://127.0.0.1:3000'],
    outcome: 'up-to-limits',
    fault: null,
    limits: [
      { name: 'api', applies: true, charges: [{ key, cost: 2, capacity: 90 }] },
      { name: 'login', applies: false, reason: 'does not match, as its path is not /login' },
      { name: 'pool', algorithm: 'fair-queue', applies: true, charges: [{ key }] },
    ],
  });
});

test('explain --json says why no limit decides', async () => {
  expect(await explain('/healthz')).toMatchObject({ outcome: 'exempt', limits: [] });
  expect(await explain('/a')).toMatchObject({
    caller: null,
    outcome: 'turned-away',
    fault: { code: 'UNKNOWN_CALLER', status: 401 },
  });
});
