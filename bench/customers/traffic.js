// The bytes that go to and from Redis and the database for each request, in a small fleet and a large one.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis } from '../../test/support/redis-servers.js';
import { startRelay } from '../../test/support/relay.js';
import { table, target } from '../lib/report.js';
import { fill, keyOf, start } from './node.js';

const [CALLERS, PER_SECOND_EACH, SECONDS] = [10_000, 25, 20];
const limits = { monthly: { rate: '1000000/month', algorithm: 'fixed-window', by: 'tenant' } };

async function countingRelay(port) {
  const relay = Object.assign(await startRelay(port), { bytes: 0 });
  relay.onRequest = relay.onReply = ({ length }) => (relay.bytes += length);
  return relay;
}

async function keepSending({ send }) {
  const answers = [];
  for (let i = 0, from = performance.now(); i < SECONDS * PER_SECOND_EACH; i++) {
    await sleep(Math.max(0, from + (1000 * i) / PER_SECOND_EACH - performance.now()));
    answers.push(send(keyOf(1 + Math.floor(Math.random() * CALLERS))));
  }
  for (const { status } of await Promise.all(answers)) assert.equal(status, 200);
}

async function bytesPerRequest(upstream, postgres, count) {
  const redis = await startRedis();
  const relays = [await countingRelay(redis.port), await countingRelay(postgres.port)];
  const database = (await postgres.newDatabase()).replace(postgres.port, relays[1].port);
  const settings = { store: { url: relays[0].url, timeout: '2s' }, database, limits };
  const nodes = [await start(upstream, settings)];
  await fill(nodes[0], CALLERS);
  while (nodes.length < count) nodes.push(await start(upstream, settings));
  await sleep(3000);
  for (const relay of relays) relay.bytes = 0;
  await Promise.all(nodes.map(keepSending));
  const figures = relays.map(({ bytes }) => bytes / (count * SECONDS * PER_SECOND_EACH));
  await Promise.all(nodes.map(({ stop }) => stop()));
  await Promise.all([...relays, redis].map((each) => each.stop()));
  return figures;
}

export async function compareTraffic(upstream, postgres) {
  const [few, many] = [
    await bytesPerRequest(upstream, postgres, 2),
    await bytesPerRequest(upstream, postgres, 20),
  ];
  table(
    `Bytes for each request, at ${PER_SECOND_EACH} a second on each node`,
    ['Nodes', 'Redis', 'The database'],
    [
      [2, ...few],
      [20, ...many],
    ],
  );
  target('Redis, 20 nodes × 2', many[0] / few[0], { atMost: 1.1 });
  target('the database, 20 nodes × 2', many[1] / few[1], { atMost: 1.1 });
}
