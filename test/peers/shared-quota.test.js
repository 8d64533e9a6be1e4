import { expect, test } from 'vitest';
import { perDay } from '../support/admin.js';
import { consumer } from '../support/callers.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { startGateway } from '../support/gateway.js';
import { startHaproxy } from '../support/haproxy.js';
import { call, startUpstream } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { apiAt } from '../support/openapi.js';
import { startRedis } from '../support/redis-servers.js';
import { startProcessingEnvoy } from './envoy.js';

const QUOTA = 1000;

test("one tenant's quota is shared exactly among every front, on two nodes", async () => {
  const [redis, upstream] = [await forThisTest(startRedis()), await startUpstream()];
  const common = {
    ...{ extProc: 0, decisionApi: 0, quotaPath: '/quota' },
    store: { url: redis.url, timeout: PATIENT },
    consumers: consumer('ann', { tenant: 'acme' }),
    limits: { calls: perDay(QUOTA, { by: 'tenant' }) },
  };
  const first = await startGateway({ ...common, upstream: upstream.url });
  const second = await startGateway({
    ...common,
    forwardAuth: 'haproxy',
    trustedProxies: '127.0.0.1',
  });
  const proxies = [
    first,
    await startHaproxy({ weirgatePort: new URL(second.url).port, upstreamPort: upstream.port }),
    await startProcessingEnvoy(first.extProc, upstream.port),
    await startProcessingEnvoy(second.extProc, upstream.port),
  ];
  const headers = { 'x-api-key': 'key-ann' };
  const fronts = [
    ...proxies.map(
      ({ url }) =>
        async () =>
          (await call(url, '/', { headers })).status,
    ),
    ...[first, second].map(({ decisionApi }) => async () => {
      const { allowed } = await apiAt(decisionApi, 'decision')('POST /v1/consume', {
        keys: { calls: 'acme' },
      });
      return allowed ? 200 : 429;
    }),
  ];

  const statuses = await Promise.all(
    fronts.map(async (ask) => (await Promise.all([1, 2, 3, 4].map(() => repeat(100, ask)))).flat()),
  );
  const admitted = statuses.map((each) => each.filter((status) => status === 200).length);
  expect(new Set(statuses.flat())).toEqual(new Set([200, 429]));
  expect(Math.min(...admitted)).toBeGreaterThan(0);
  expect(admitted.reduce((sum, count) => sum + count)).toBe(QUOTA);
  expect(upstream.requests).toHaveLength(QUOTA - admitted[4] - admitted[5]);
  for (const { url } of proxies)
    expect((await call(url, '/quota', { headers })).json().limits.calls.remaining).toBe(0);
});
