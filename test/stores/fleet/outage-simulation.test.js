// Holds fleets to the bounds in docs/reference/fleet.md, through faults on a virtual clock and network.
import { afterAll, beforeAll, beforeEach, describe, expect, test } from 'vitest';
import { createLimiter } from '../../../src/index.ts';
import { worstExcess } from '../../support/bound.js';
import { testStore } from '../../support/fleet.js';
import { seededRandom } from '../../support/random.js';
import { startRedis } from '../../support/redis-servers.js';
import { World } from './virtual-network.js';

let redis;
beforeAll(async () => {
  redis = await startRedis();
});
beforeEach(() => redis.admin.flushall());
afterAll(() => redis.stop());

const SEEDS = [1, 2, 3];
// It earns nothing within a run.
const QUOTA = { rate: '300/day', algorithm: 'fixed-window' };

/** Nodes on default settings, which have met by 2 s. */
class Fleet {
  nodes = [];
  /** When each request was admitted, in seconds, and how long the slowest of all took. */
  times = [];
  longestMs = 0;
  admittedByRedis = 0;
  /** Admitted requests whose call was on its way when Redis went. */
  unanswered = 0;
  /** By how much the shares were too large, as nodes had not yet seen what others had spent. */
  unseen = 0;

  constructor(seed, size, limit) {
    this.random = seededRandom(seed);
    this.world = new World(redis, this.random);
    this.limit = limit;
    for (let i = 0; i < size; i++) this.start(i, this.world.newLink());
  }

  start(i, link, rememberedNodes) {
    const node = { link, statuses: [], admitted: 0, remembered: rememberedNodes };
    const store = testStore({
      client: link.client,
      fixedTime: this.world.redisTime,
      rememberedNodes,
      onNodes: (counts) => Object.assign(node, { remembered: counts }),
      onStatus: (status) => node.statuses.push(status),
    });
    this.nodes[i] = Object.assign(node, {
      limiter: createLimiter({ name: 'test', ...this.limit, store }),
    });
  }

  /** As after `kill -9`: only the count of nodes is remembered. */
  restart(i) {
    this.nodes[i].link.setDown(true);
    this.start(i, this.world.newLink(), this.nodes[i].remembered);
  }

  /** Requests come at random moments, this many a second on each of these nodes. */
  load(from, to, perSecond, { on = this.nodes.keys(), holdMs } = {}) {
    for (const i of on) {
      const gap = () => -Math.log(1 - this.random()) / perSecond;
      for (let time = from; time < to; time += gap()) {
        this.world.at(time, () => this.request(this.nodes[i], holdMs));
      }
    }
  }

  async request(node, holdMs) {
    const askedAt = this.world.seconds;
    const decision = await node.limiter.consume('k');
    this.longestMs = Math.max(this.longestMs, (this.world.seconds - askedAt) * 1000);
    if (decision.degraded && node.sawUpTo !== undefined) {
      this.unseen += (this.admittedByRedis - node.sawUpTo) / this.nodes.length;
    }
    if (decision.allowed && !decision.degraded) this.admittedByRedis++;
    node.sawUpTo = decision.degraded ? undefined : this.admittedByRedis;
    if (!decision.allowed) return;
    node.admitted++;
    if (decision.degraded && this.world.seconds > askedAt) this.unanswered++;
    this.times.push(this.world.seconds);
    if (holdMs) setTimeout(() => node.limiter.release(decision), holdMs);
  }

  /** These links go down and up together, for random spells of up to `longest` seconds. */
  flap(from, to, longest, on = this.nodes.keys()) {
    const links = [...on].map((i) => this.nodes[i].link);
    const setDown = (isDown) => () => {
      for (const link of links) link.setDown(isDown);
    };
    for (let [time, isDown] = [from, true]; time < to; isDown = !isDown) {
      this.world.at(time, setDown(isDown));
      time += longest * (0.2 + 0.8 * this.random());
    }
    this.world.at(to, setDown(false));
  }

  async run(seconds) {
    await this.world.runUntil(seconds);
    this.world.stop();
    expect(this.longestMs).toBeLessThan(130);
    return this.times.length;
  }

  /** Runs, and expects all of the quota to pass, and beyond it only what nodes could not know of. */
  async expectQuotaBy(seconds) {
    expect(await this.run(seconds)).toBeGreaterThanOrEqual(300);
    expect(this.times.length).toBeLessThanOrEqual(300 + this.unanswered + this.unseen);
    expect(this.unanswered + this.unseen).toBeLessThan(15);
  }

  admittedWithin(from, to) {
    return this.times.filter((time) => time >= from && time < to).length;
  }

  get mostStatuses() {
    return Math.max(...this.nodes.map(({ statuses }) => statuses.length));
  }
}

describe.each(SEEDS)('with seed %i', (seed) => {
  test.each([10, 50, 400])(
    'round trips near the timeout admit no more than the limit, at %i requests a second',
    async (perSecond) => {
      const fleet = new Fleet(seed, 5, QUOTA);
      fleet.world.at(2, () => {
        for (const { link } of fleet.nodes) link.roundTripMs = () => 80 + 50 * fleet.random();
      });
      const end = 2.5 + Math.min(8, 1000 / perSecond);
      fleet.load(2.5, end, perSecond);
      const admitted = await fleet.run(end + 0.5);
      expect(admitted).toBeLessThanOrEqual(300);
      expect(admitted).toBeGreaterThan(270);
      expect(fleet.mostStatuses).toBeLessThanOrEqual(3);
    },
  );

  test.each([0.3, 1.5])(
    'links that all flap for up to %f s admit just the limit',
    async (spell) => {
      const fleet = new Fleet(seed, 3, QUOTA);
      fleet.load(2, 16, 25);
      fleet.flap(2.5, 10, spell);
      await fleet.expectQuotaBy(16);
      expect(fleet.mostStatuses).toBeLessThanOrEqual(4);
    },
  );

  test('one link that flaps adds no more than one share', async () => {
    const fleet = new Fleet(seed, 3, QUOTA);
    fleet.flap(2, 12, 1.5, [0]);
    fleet.load(2.01, 12, 50);
    expect(await fleet.run(13)).toBeLessThanOrEqual(300 + 100);
    expect(fleet.nodes[0].admitted).toBeLessThanOrEqual(100);
  });

  test('links that flap add no more than one burst to a quick limit', async () => {
    const [rate, burst] = [30, 90];
    const fleet = new Fleet(seed, 3, { rate: `${rate}/s`, burst });
    fleet.load(2, 12, 40);
    fleet.flap(2.2, 11, 1);
    expect(await fleet.run(12)).toBeGreaterThan(rate * 10);
    expect(worstExcess(fleet.times, { rate, burst })).toBeLessThanOrEqual(burst);
  });

  test.each(['token-bucket', 'fixed-window', 'sliding-window', 'sliding-log'])(
    'a Redis that restarts empty twice lets a %s admit just its limit',
    async (algorithm) => {
      const fleet = new Fleet(seed, 3, { ...QUOTA, algorithm });
      fleet.load(2, 18, 12);
      for (const [from, to] of [
        [3 + fleet.random(), 5],
        [12, 12 + fleet.random()],
      ]) {
        fleet.world.at(from, () => fleet.world.killRedis());
        fleet.world.at(to, () => fleet.world.restartRedisEmpty());
      }
      await fleet.expectQuotaBy(18);
    },
  );

  test('nodes that start in an outage give a trickle, and none of it twice', async () => {
    const fleet = new Fleet(seed, 3, QUOTA);
    fleet.world.at(2, () => fleet.world.killRedis());
    for (const i of [0, 1, 2]) fleet.world.at(2.5 + fleet.random(), () => fleet.restart(i));
    fleet.load(4, 14, 20);
    fleet.world.at(7, () => fleet.world.restartRedisEmpty());
    await fleet.expectQuotaBy(14);
    // 300 a day is 12.5 an hour, of which each node has 4.
    expect(fleet.admittedWithin(0, 7)).toBe(12);
  });

  test('nodes that start in an outage share a quick limit by the count that they remember', async () => {
    const [rate, burst] = [30, 90];
    const fleet = new Fleet(seed, 3, { rate: `${rate}/s`, burst });
    fleet.world.at(2, () => fleet.world.killRedis());
    for (const i of [0, 1, 2]) fleet.world.at(2.5 + fleet.random(), () => fleet.restart(i));
    fleet.load(4, 9, 40);
    fleet.world.at(9.5, () => fleet.world.restartRedisEmpty());
    expect(await fleet.run(10)).toBeGreaterThan(rate * 5);
    expect(worstExcess(fleet.times, { rate, burst })).toBeLessThanOrEqual(0.01);
  });

  test.each([
    [
      'pauses for 150 ms',
      ({ nodes, world }) => {
        for (const { link } of nodes) link.stallUntil = world.clock.now + 150;
      },
    ],
    [
      'pauses, and then drops its connections',
      (fleet) => {
        for (const { link } of fleet.nodes) link.stallUntil = fleet.world.clock.now + 150;
        fleet.flap(3.15, 3.2, 1);
      },
    ],
    ['flaps', (fleet) => fleet.flap(3, 4, 0.2)],
  ])('no slot stays taken after Redis %s', async (_, fault) => {
    const fleet = new Fleet(seed, 2, { algorithm: 'concurrency', max: 10 });
    // About two requests are in flight, so hardly any meets the limit.
    fleet.load(2, 6, 100, { holdMs: 10 });
    fleet.world.at(3, () => fault(fleet));
    fleet.world.at(6.2, () => {
      for (let i = 0; i < 12; i++) fleet.request(fleet.nodes[0]);
    });
    await fleet.run(6.5);
    expect(fleet.admittedWithin(4.5, 6)).toBeGreaterThan(250);
    expect(fleet.admittedWithin(6.2, 6.5)).toBe(10);
  });
});

test('a simulation gives the same result every time', async () => {
  const runs = [];
  for (let i = 0; i < 2; i++) {
    await redis.admin.flushall();
    const fleet = new Fleet(1, 3, QUOTA);
    fleet.load(2, 6, 25);
    fleet.flap(2.5, 5, 0.5);
    await fleet.run(6);
    runs.push(fleet.times);
  }
  expect(runs[0]).toEqual(runs[1]);
});
