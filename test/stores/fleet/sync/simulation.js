// Runs the production code of many nodes on a virtual clock and network. Their calls go to a real
// Redis, whose scripts are told the virtual time, one at a time and in a seeded order.

import { SyncRouter } from '../../../../src/stores/fleet/sync/sync-router.ts';
import { storeOnClock } from '../../../support/fleet.js';
import { limitOf, START } from '../../../support/limits.js';
import { seededRandom } from '../../../support/random.js';

const TIMEOUT = 0.1;
let runs = 0;

/** Events in the order of their times, which are in seconds. */
class World {
  now = 0;
  events = [];

  at(time, run) {
    const { events } = this;
    let i = events.length;
    while (i > 0 && events[i - 1].time <= time) i--;
    events.splice(i, 0, { time, run });
  }

  async runUntil(end) {
    while (this.events.at(-1)?.time <= end) {
      const { time, run } = this.events.pop();
      this.now = time;
      await run();
      // Lets every promise that the event settled run.
      await new Promise(setImmediate);
    }
    this.now = end;
  }
}

class Node {
  pausedUntil = 0;
  dead = false;

  constructor(fleet) {
    const { world, random, settings } = fleet;
    this.fleet = fleet;
    // Its own clock starts anywhere, and runs up to 0.5% fast or slow.
    const [origin, speed] = [random() * 1e9, 0.995 + random() / 100];
    const timing = {
      now: () => Math.floor((origin + world.now * speed) * 1e6),
      after: (ms, callback) => this.later(ms / 1000, callback),
      random,
    };
    // Without an answer a request is refused, so that all that passes is the mode's own doing.
    const refusal = async () => ({ allowed: false, degraded: true });
    const backend = {
      nodesWith: () => settings.knownNodes ?? settings.nodes,
      expectedTime: () => fleet.redisTime(),
      events: fleet.redis.events,
      isAvailable: () => true,
      lastSeen: () => undefined,
      consume: async (charges) => (await this.call('consume', charges)) ?? refusal(),
      lease: (request) => this.call('lease', request),
      report: (report) => this.call('report', report),
    };
    this.store = new SyncRouter(backend, timing, { intervalMs: 200 });
  }

  /** A paused node does everything late, and a dead one never. */
  later(delay, run) {
    const { world } = this.fleet;
    world.at(world.now + delay, () => {
      if (world.now < this.pausedUntil) this.later(this.pausedUntil - world.now, run);
      else if (!this.dead) run();
    });
  }

  call(verb, argument) {
    const { world, random, settings, redis, figures } = this.fleet;
    const { latency, jitter = 0, loss = 0, stragglers = 0 } = settings;
    const oneWay = () => (random() < stragglers ? random() * 2 : latency / 2 + random() * jitter);
    const [out, back, requestLost, replyLost] = [
      oneWay(),
      oneWay(),
      random() < loss,
      random() < loss,
    ];
    figures.calls++;
    if (requestLost || replyLost || out + back > TIMEOUT) figures.disruptions++;
    return new Promise((resolve) => {
      this.later(TIMEOUT, () => resolve(undefined));
      if (requestLost) return;
      world.at(world.now + out, async () => {
        const answer = await redis[verb](argument);
        if (verb === 'consume') this.fleet.decidedByRedis.add(answer);
        if (!replyLost) this.later(back, () => resolve(answer));
      });
    });
  }
}

/**
 * `load(node, time)` is each node's requests a second, and `faults` how many pauses and crashes
 * there are. `rewriteScript` may change the Lua.
 */
export async function simulate(url, settings) {
  const { seed, nodes: count, seconds, load, faults = 0, rewriteScript } = settings;
  const [world, random] = [new World(), seededRandom(seed)];
  const redisTime = () => START * 1000 + Math.floor(world.now * 1e6);
  const store = storeOnClock({ url, prefix: `run${runs++}`, rewriteScript }, redisTime);
  const redis = store.exact;
  const figures = { requests: 0, calls: 0, waited: 0, disruptions: 0, times: [], admittedBy: [] };
  const fleet = {
    world,
    random,
    settings,
    redis,
    redisTime,
    figures,
    decidedByRedis: new WeakSet(),
  };
  const nodes = Array.from({ length: count }, () => new Node(fleet));
  const charges = [{ limit: limitOf(settings.limit), key: 'k', cost: 1 }];

  async function request(i) {
    const askedAt = world.now;
    figures.requests++;
    const decision = await nodes[i].store.consume(charges);
    if (world.now > askedAt) figures.waited++;
    if (!decision.allowed) return;
    // A quiet key is decided by Redis, as under exact.
    figures.times.push(
      fleet.decidedByRedis.has(decision) ? (decision.at - START) / 1000 : world.now,
    );
    figures.admittedBy[i] = (figures.admittedBy[i] ?? 0) + 1;
  }

  const STEP = 0.002;
  const arrive = () => {
    for (const [i, node] of nodes.entries()) {
      const idle = node.dead || world.now < node.pausedUntil;
      for (let n = idle ? 0 : Math.floor(load(i, world.now) * STEP + random()); n > 0; n--)
        request(i);
    }
    if (world.now + STEP < seconds) world.at(world.now + STEP, arrive);
  };
  world.at(0, arrive);
  for (let fault = 0; fault < faults; fault++) {
    const [i, pause] = [Math.floor(random() * count), random() < 0.7 && random() * 2];
    world.at(random() * seconds, () => {
      figures.disruptions++;
      if (pause) nodes[i].pausedUntil = world.now + pause;
      else [nodes[i].dead, nodes[i]] = [true, new Node(fleet)];
    });
  }
  await world.runUntil(seconds + 0.5);
  await store.close();
  return figures;
}
