import { expect, test } from 'vitest';
import { rateLimit } from '../../src/fronts/middleware/express.ts';
import { createMetrics } from '../../src/metrics.ts';
import { joinedQueues } from '../../src/observe/queue-states.ts';
import { call, startUpstream } from '../support/http.js';
import { scrape } from '../support/metrics.js';

test('two middlewares with a fair queue of one name share their series', async () => {
  const metrics = createMetrics();
  for (const max of [1, 2]) {
    const limit = rateLimit({
      name: 'work',
      algorithm: 'fair-queue',
      max,
      maxWait: '0ms',
      metrics,
    });
    const held = [];
    const { url } = await startUpstream((request, response) =>
      limit(request, response, () => held.push(response)),
    );
    for (let i = 0; i < max; i++) call(url).catch(() => {});
    await expect.poll(() => held.length).toBe(max);
    expect((await call(url)).status).toBe(429);
  }
  const lines = (await metrics.registry.metrics()).match(/^weirgate\S+/gm);
  expect(lines, 'no series is repeated').toEqual([...new Set(lines)]);
  expect(await scrape(metrics)).toMatchObject({
    'weirgate_fair_queue_seats{limit="work",upstream=""}': 3,
    'weirgate_fair_queue_seats_taken{limit="work",upstream=""}': 3,
    'weirgate_decisions_total{limit="work",outcome="allowed"}': 3,
    'weirgate_decisions_total{limit="work",outcome="refused"}': 2,
  });
});

test('a share of joined queues goes by how busy each is', () => {
  const stateOf = (seatsTaken, ...keys) => ({
    limit: 'backend',
    upstream: '',
    seats: 10,
    seatsTaken,
    heaviest: keys.map((key) => ({ key, share: 1, seats: seatsTaken, waiting: 0 })),
  });
  expect(joinedQueues([stateOf(1, 'polite'), stateOf(9, 'flooder'), stateOf(0)])).toMatchObject([
    {
      seats: 30,
      heaviest: [
        { key: 'flooder', share: 0.9 },
        { key: 'polite', share: 0.1 },
      ],
    },
  ]);
});
