// Plays one scene through the product's own fair queue, on a virtual clock and from a seed.

import { seededRandom } from './random.js';
import { sharedCores, workerPool } from './upstreams.js';

const DEFAULTS = {
  workers: 32,
  work: 'exponential',
  meanMs: 40,
  gateways: 1,
  /** The polite tenants' load and each flooder's, in multiples of the capacity. */
  load: 0.5,
  flooders: [{ load: 10 }],
  floodAt: 20,
  /** Seconds. What happens before `from` is not counted, except for the polite tenants' failures. */
  from: 40,
  end: 120,
  /** How long callers wait. A gateway keeps a seat until the upstream answers or times out. */
  patienceMs: 2000,
  upstreamTimeoutMs: 60_000,
  changes: [],
};
const POLITE_TENANTS = 20;
const NETWORK_MS = 1;

function virtualClock(Heap) {
  const timers = new Heap((a, b) => a.at < b.at);
  const clock = {
    now: 0,
    after: (ms, run) => timers.update({ at: clock.now + ms, run, heapIndex: -1 }),
    runUntil(end) {
      for (let timer = timers.first; timer && timer.at < end; timer = timers.first) {
        timers.delete(timer);
        clock.now = timer.at;
        timer.run();
      }
    },
  };
  return clock;
}

const WORK = {
  constant: (meanMs) => meanMs,
  exponential: (meanMs, random) => -meanMs * Math.log(random()),
  // Nine in ten take 5 ms, and the rest 500 ms.
  mixed: (_, random) => (random() < 0.9 ? 5 : 500) * (0.8 + 0.4 * random()),
};
const MIXED_MEAN_MS = 54.5;

const sum = (values) => values.reduce((total, value) => total + value, 0);
const p99 = (values) => Float64Array.from(values).sort()[Math.floor(0.99 * values.length)];

/** `product` has the classes FairQueue, Ticket and Heap. */
export function simulate(product, written, seed, onSecond) {
  const scene = { ...DEFAULTS, ...written };
  const { workers, gateways, from, end, floodAt, patienceMs } = scene;
  const meanMs = scene.work === 'mixed' ? MIXED_MEAN_MS : scene.meanMs;
  const [random, clock] = [seededRandom(seed), virtualClock(product.Heap)];
  const state = { load: scene.load, isFlooded: false, extraMs: NETWORK_MS };
  const model = scene.cores ? sharedCores : workerPool;
  const upstream = model({ ...scene, clock, random, answer });
  const epoch = random() * 1e6;
  const queues = Array.from({ length: gateways }, () => {
    const queue = new product.FairQueue({ max: scene.max, maxWaiting: 10_000 });
    queue.controller.clockOffsetMs = epoch + (scene.skewMs ?? 0) * (2 * random() - 1) + 1e6;
    return queue;
  });

  const seconds = Array.from({ length: end }, () => ({
    capacity: 0,
    goodput: 0,
    spent: 0,
    needed: 0,
    polite: 0,
    served: 0,
  }));
  const polite = { latencies: [], unloaded: [] };
  const seatTime = scene.flooders.map(() => 0);
  const secondOf = (ms) => seconds[Math.floor(ms / 1000)];

  function send(flooder) {
    const source = scene.flooders[flooder];
    const key = source
      ? `flooder ${flooder} ${Math.floor(random() * (source.keys ?? 1))}`
      : `${Math.floor(random() * POLITE_TENANTS)}`;
    const ticket = new product.Ticket(key, source?.weight ?? 1, 'normal');
    const request = {
      ticket,
      flooder,
      queue: queues[source?.isPinned ? 0 : Math.floor(random() * gateways)],
      work: source?.workMs ?? WORK[scene.work](meanMs, random),
      hangs: scene.hanging > 0 && random() < scene.hanging,
      giveUpAt: clock.now + (source?.patienceMs ?? patienceMs),
    };
    if (!source && !request.hangs) secondOf(clock.now).polite++;
    request.queue.enter(ticket, clock.now);
    if (ticket.state !== 'waiting') return onTurn(request);
    ticket.onTurn = () => onTurn(request);
    clock.after(request.giveUpAt - clock.now, () => {
      if (ticket.state !== 'waiting') return;
      request.queue.leave(ticket, 'unknown', clock.now);
      sendAgain(request);
    });
  }

  function sendAgain({ flooder }) {
    if (scene.flooders[flooder]?.clients && state.isFlooded)
      clock.after(scene.flooders[flooder].retryMs, () => send(flooder));
  }

  function onTurn(request) {
    if (request.ticket.state === 'shed') sendAgain(request);
    else if (!request.hangs) upstream.take(request);
    // Most scenes never reach the timeout, and a timer for each request would slow them.
    if (request.ticket.state === 'seated' && (request.hangs || written.upstreamTimeoutMs))
      clock.after(scene.upstreamTimeoutMs, () =>
        request.queue.leave(request.ticket, 'overloaded', clock.now),
      );
  }

  function answer(request, isOverloaded) {
    const { extraMs } = state;
    clock.after(extraMs, () => {
      const { ticket, queue, work, flooder } = request;
      const [{ now }, second] = [clock, secondOf(clock.now)];
      if (ticket.state === 'over') return;
      queue.leave(ticket, isOverloaded ? 'overloaded' : 'answered', now);
      sendAgain(request);
      if (isOverloaded) return;
      second.spent += now - ticket.seatedAt;
      second.needed += work + extraMs;
      const isCounted = ticket.arrivedAt >= from * 1000;
      if (isCounted && flooder >= 0) seatTime[flooder] += now - ticket.seatedAt;
      if (now > request.giveUpAt) return;
      second.goodput += work;
      if (flooder >= 0) return;
      secondOf(ticket.arrivedAt).served++;
      if (!isCounted) return;
      polite.latencies.push(now - ticket.arrivedAt);
      polite.unloaded.push(work + extraMs);
    });
  }

  /** Poisson arrivals, at a rate that may change. */
  function keepSending(flooder, perMs) {
    const rate = perMs();
    clock.after(rate > 0 ? -Math.log(random()) / rate : 100, () => {
      if (rate > 0) send(flooder);
      keepSending(flooder, perMs);
    });
  }

  function apply(change) {
    Object.assign(state, change);
    if (change.workers) upstream.resize(change.workers);
    for (let i = 0; i < (change.burst ?? 0); i++) send(-1);
    scene.flooders.forEach(({ clients = 0 }, flooder) => {
      for (let i = 0; change.isFlooded && i < clients; i++) send(flooder);
    });
  }

  function every(ms, run) {
    run();
    clock.after(ms, () => every(ms, run));
  }

  keepSending(-1, () => (state.load * workers) / meanMs);
  scene.flooders.forEach(({ load = 0, workMs = meanMs }, flooder) => {
    keepSending(flooder, () => (state.isFlooded ? (load * workers) / workMs : 0));
  });
  for (const [second, change] of [[floodAt, { isFlooded: true }], ...scene.changes])
    clock.after(second * 1000, () => apply(change));
  every(Math.max(5, meanMs / 40), () => {
    for (const queue of queues) if (queue.waiting > 0) queue.advance(clock.now);
  });
  every(1000, () => {
    secondOf(clock.now).capacity = 1000 * upstream.workers;
    onSecond?.(clock.now / 1000, queues, upstream.workers, secondOf(clock.now - 1000));
  });
  clock.runUntil(end * 1000);

  const total = (field, start, stop) =>
    sum(seconds.slice(start, stop).map((second) => second[field]));
  const ratio = (top, bottom, start, stop) => total(top, start, stop) / total(bottom, start, stop);

  /** The seconds until three windows in a row use 85% of the capacity, with latency within 1.6 times unloaded. */
  function settlingAfter(start, stop) {
    const width = Math.max(2, Math.round(meanMs / 125));
    const isSettled = (at) =>
      ratio('goodput', 'capacity', at, at + width) >= 0.85 &&
      ratio('spent', 'needed', at, at + width) <= 1.6;
    for (let at = start; at + 3 * width <= stop; at++)
      if ([0, 1, 2].every((i) => isSettled(at + i * width))) return at - start;
    return stop - start;
  }

  const marks = [
    floodAt,
    ...scene.changes.filter(([, change]) => change.workers).map(([second]) => second),
  ];
  // Those who came last may not have been answered yet.
  const lastJudged = end - Math.ceil(patienceMs / 1000);
  return {
    goodput: ratio('goodput', 'capacity', from, end),
    politeSuccess: ratio('served', 'polite', scene.politeFrom ?? floodAt, lastJudged),
    p99Ratio: p99(polite.latencies) / p99(polite.unloaded),
    upstreamSlowdown: ratio('spent', 'needed', from, end),
    settling: marks.map((start, i) => settlingAfter(start, marks[i + 1] ?? end)),
    firstShare: seatTime[0] / sum(seatTime),
  };
}
