// The dashboards of two gateways that share PostgreSQL and each kind of Redis.

import { afterAll, beforeAll, expect, test } from 'vitest';
import { perDay, startNode } from '../support/admin.js';
import { inDays, openDashboard, withKey } from '../support/dashboard.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { SOLD } from '../support/plans.js';
import { startPostgres } from '../support/postgres.js';
import { spawnGateway } from '../support/processes.js';
import { startCluster, startRedis, startSentinel } from '../support/redis-servers.js';

let postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.stop());

test.each([
  ['one Redis', startRedis],
  ['Sentinel', startSentinel],
  ['a Cluster', startCluster],
])(
  'on %s, each dashboard follows the other, and both tell the same of the nodes',
  { timeout: 120_000 },
  async (_, start) => {
    const { url, options = { url } } = await forThisTest(start());
    const policy = {
      store: { ...options, timeout: PATIENT },
      database: await postgres.newDatabase(),
      unknownCallers: 'refuse',
      limits: SOLD,
    };
    const a = await openDashboard(policy);
    const same = { ...policy, upstream: a.node.policy.upstream };
    const [b, doomed] = await Promise.all([openDashboard(same), startNode(same, spawnGateway)]);
    await doomed.get('/api/nodes');
    await doomed.stop('SIGKILL');

    await b.visit('customers');
    await b.textOf('.empty').toBe('There are no consumers.');
    await a.api('PUT /api/tenants/acme', { plan: 'prepaid', billingAnchor: inDays(14) });
    await a.visit('customers');
    await a.submit('Add a consumer', { Name: 'ann', Tenant: 'acme' });
    await a.submit('Issue a key');
    const key = withKey(await a.field('New key').inputValue());
    await b.textOf('tbody').toMatch(/^ann acme 1 key prepaid/);

    await b.follow('acme');
    await a.visit('usage?from=2020-01-01&to=2999-01-01');
    await a.textOf('.empty').toBe('There is no usage in these days.');
    await b.submit('Add credits', { Amount: '3' });
    await b.textOf('#credits .figures').toBe('monthly 3 0 spent in all');
    expect(await b.send(4, key)).toEqual([200, 200, 200, 402]);
    await a.textOf('tbody').toBe('acme By day 3 1 3');

    await a.follow('acme');
    await a.textOf('#credits .figures').toBe('monthly 0 3 spent in all');
    await a.submit('Change plan', { Plan: 'pro' });
    await a.submit('Ban this tenant');
    await b.textOf('#plan').toContain('Plan pro');
    await b.textOf('#summary').toContain('banned until');

    await b.node.reload({ limits: { ...SOLD, added: perDay(5) }, maxKeys: 5000 });
    await a.node.reload({});
    await Promise.all([a, b].map(({ visit }) => visit('nodes')));
    const rowOf = ({ url }) => `tr:has(p:text-is("${url}"))`;
    for (const { textOf, page } of [a, b]) {
      await textOf(rowOf(a.node)).toMatch(/pid \d+ .*older loaded \S+ \S+ No errors$/);
      await textOf(rowOf(b.node)).toMatch(
        /newest loaded \S+ \S+ Needs a restart to change maxKeys$/,
      );
      await textOf(rowOf(doomed)).toMatch(
        new RegExp(`pid ${doomed.child.pid} .* Not heard from since`),
      );
      expect(page.problems).toEqual([]);
    }
    expect(await a.api('GET /api/nodes')).toMatchObject({
      nodes: [{}, {}],
      lost: [{ pid: doomed.child.pid }],
    });
  },
);
