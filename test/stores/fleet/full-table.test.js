import { expect, test } from 'vitest';
import { forThisTest, startNode, untilDegraded } from '../../support/fleet.js';
import { admitted, repeat } from '../../support/limits.js';
import { startRedis } from '../../support/redis-servers.js';

test('in an outage, keys that take turns in a full table keep to their share', async () => {
  const redis = await forThisTest(startRedis());
  const node = startNode({ url: redis.url, timeout: '1s', maxKeys: 10 }, { rate: '100/30d' });
  await node.consume('first');
  await redis.kill();
  await untilDegraded([node]);
  await repeat(10, (i) => node.consume(`old${i}`, { cost: 2 }));
  const turns = await repeat(1000, (i) => node.consume(`new${i % 2}`));
  expect(admitted(turns)).toBe(200);
});
