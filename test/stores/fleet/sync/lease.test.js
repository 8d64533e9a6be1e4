import { expect, onTestFinished, test } from 'vitest';
import { Lease } from '../../../../src/stores/fleet/sync/lease.ts';
import { forThisTest, storeOnClock } from '../../../support/fleet.js';
import { limitOf, START } from '../../../support/limits.js';
import { startRedis } from '../../../support/redis-servers.js';

test('a lease that goes idle just before its renewal is handed back before it expires', async () => {
  const { url } = await forThisTest(startRedis());
  let ms = 0;
  const now = () => (START + ms) * 1000;
  const store = storeOnClock({ url }, now);
  const backend = store.exact;
  onTestFinished(() => store.close());
  const charge = {
    limit: limitOf({ rate: '1/day', burst: 1000, sync: 'leased' }),
    key: 'k',
    cost: 1,
  };
  const lease = new Lease(charge, backend, { now, random: Math.random });
  lease.demand = 100;
  for (ms of [0, 690]) await lease.consume(charge, now());
  for (ms of [730, 830, 930, 1030]) {
    lease.tidy(now());
    await lease.exchange;
  }
  expect((await backend.peek([{ ...charge, cost: 0 }])).remaining).toBe(998);
});
