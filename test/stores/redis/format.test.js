import { expect, test } from 'vitest';
import { forThisTest, storeOnClock } from '../../support/fleet.js';
import { limitOf, START } from '../../support/limits.js';
import { startRedis } from '../../support/redis-servers.js';
// What the first release stored for seven requests half a second apart, and then answered. Never rewrite it.
import released from './format-1.json' with { type: 'json' };

const bytesOf = (base64) => Buffer.from(base64, 'base64');

test.each(released)(
  'a key of format 1 opens whole under $options',
  async ({ options, keys, figures }) => {
    const { url, admin } = await forThisTest(startRedis());
    for (const [name, value] of Object.entries(keys)) {
      if (typeof value === 'string') await admin.set(name, bytesOf(value));
      else
        await admin.hset(
          name,
          ...Object.entries(value).flatMap(([field, bytes]) => [field, bytesOf(bytes)]),
        );
    }
    const store = storeOnClock({ url }, () => (START + 3500) * 1000);
    const decision = await store.peek([
      { limit: limitOf(options, 'api'), key: '=ännä|{x}', cost: 1 },
    ]);
    await store.close();
    expect(decision.outcomes[0]).toMatchObject(figures);
  },
);
