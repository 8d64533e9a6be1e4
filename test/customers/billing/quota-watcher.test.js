import { expect, test } from 'vitest';
import { policyFromFlags } from '../../../src/config/load.ts';
import { QuotaWatcher } from '../../../src/customers/events/quota-watcher.ts';
import { memoryStore } from '../../../src/index.ts';
import { SOLD } from '../../support/plans.js';

test.each([
  { settledTo: 2, thresholds: [] },
  { settledTo: 90, thresholds: [80] },
])(
  'a reservation that is settled to $settledTo while its count is being read gives the events $thresholds',
  async ({ settledTo, thresholds }) => {
    const monthly = { ...SOLD.monthly, rate: '100/month' };
    const { rules } = policyFromFlags({ upstream: 'http://a.invalid', limits: { monthly } });
    const [{ limit, settlement }] = rules;
    const charge = { limit, settlement, key: '=acme', cost: 100 };
    const [store, announced] = [memoryStore(), []];
    const live = { map: { now: Date.now(), get() {} }, ledgers: undefined };
    const watcher = new QuotaWatcher(live, store, ({ data }) => announced.push(data.threshold));

    watcher.decided(await store.consume([charge]), [charge]);
    watcher.corrected(charge);
    const inspect = store.inspect.bind(store);
    store.inspect = async (account) => {
      store.inspect = inspect;
      const stale = await inspect(account);
      await store.adjust([{ ...charge, cost: settledTo - charge.cost }]);
      watcher.ended([charge]);
      return stale;
    };
    await watcher.catchUp();
    await watcher.catchUp();

    expect(announced).toEqual(thresholds);
    await store.close();
  },
);
