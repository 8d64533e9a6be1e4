import { expect, test } from 'vitest';
import { FairQueue } from '../../src/overload/fair-queue.ts';
import { stateOf } from '../../src/overload/state.ts';
import { Ticket } from '../../src/overload/ticket.ts';
import { seededRandom } from '../support/random.js';

/** A queue on a clock that the test moves. `served` lists tickets in the order that they were seated. */
function queueOf(settings) {
  const queue = new FairQueue({ max: 1, maxWaitMs: 60_000, maxWaiting: 10_000, ...settings });
  const [clock, served] = [{ now: 0 }, []];
  function enter(key, { weight = 1, priority = 'normal', label = key } = {}) {
    const ticket = Object.assign(new Ticket(key, weight, priority), { label });
    const note = () => ticket.state === 'seated' && served.push(ticket);
    queue.enter(ticket, clock.now);
    note();
    ticket.onTurn = note;
    return ticket;
  }
  function pass(ms) {
    clock.now += ms;
    queue.advance(clock.now);
  }
  /** Ends requests one at a time, each after the time that `msOf` gives, and gives their labels. */
  function serve(count, msOf = () => 10) {
    return Array.from({ length: count }, () => {
      const ticket = served.shift();
      clock.now += msOf(ticket);
      queue.leave(ticket, 'answered', clock.now);
      return ticket.label;
    });
  }
  const enterMany = (count, ...args) => Array.from({ length: count }, () => enter(...args));
  return { queue, clock, served, enter, enterMany, pass, serve };
}

const countOf = (labels, label) => labels.filter((each) => each === label).length;

test("a newcomer goes before a flooder's backlog, and the flooder gets all that is left", () => {
  const { enter, enterMany, serve } = queueOf();
  enterMany(5, 'flooder');
  enter('polite');
  expect(serve(6)).toEqual(['flooder', 'polite', 'flooder', 'flooder', 'flooder', 'flooder']);
});

test('upstream time is shared by weight, whatever the requests take', () => {
  const { enterMany, serve } = queueOf();
  enterMany(2000, 'pro', { weight: 4 });
  enterMany(2000, 'slow');
  enterMany(2000, 'fast');
  const ms = { pro: 10, slow: 50, fast: 5 };
  const labels = serve(1500, ({ key }) => ms[key]);
  const timeOf = (key) => countOf(labels, key) * ms[key];
  expect(timeOf('pro') / timeOf('fast')).toBeCloseTo(4, 0);
  expect(timeOf('slow') / timeOf('fast')).toBeCloseTo(1, 0.5);
});

test('among keys within their shares, high goes first and low last', () => {
  const { enter, serve } = queueOf();
  enter('holder');
  for (const priority of ['low', 'normal', 'high']) enter(priority, { priority });
  expect(serve(4)).toEqual(['holder', 'high', 'normal', 'low']);
});

test('priority gains a key that is over its share nothing, and only orders its own requests', () => {
  const { enter, enterMany, serve, pass } = queueOf();
  enter('flooder', { label: 'first' });
  pass(5000);
  enter('flooder', { label: 'normal' });
  enterMany(2, 'flooder', { priority: 'high', label: 'high' });
  enter('polite', { priority: 'low' });
  expect(serve(5)).toEqual(['first', 'polite', 'high', 'high', 'normal']);
});

test('a key that calls everything high takes no more than its share', () => {
  const { enterMany, serve } = queueOf();
  enterMany(1000, 'pushy', { priority: 'high' });
  enterMany(1000, 'modest', { priority: 'low' });
  serve(200);
  expect(countOf(serve(600), 'modest') / 600).toBeCloseTo(0.5, 1);
});

test("a full queue turns away the heaviest key's newest and lowest requests", () => {
  const { enter, enterMany } = queueOf({ maxWaiting: 4 });
  const [, first] = enterMany(2, 'flooder');
  const low = enter('flooder', { priority: 'low' });
  const [second, third] = enterMany(2, 'flooder');
  const polite = [enter('a'), enter('b')];
  expect([low, third].map(({ cause }) => cause)).toEqual(['queue-full', 'queue-full']);
  expect([first, second, ...polite].map(({ state }) => state)).toEqual(Array(4).fill('waiting'));
});

test('once a key has waited in vain, it keeps only a short line, and others still wait in full', () => {
  const { enterMany, pass } = queueOf({ maxWaitMs: 1000 });
  const [, late] = enterMany(2, 'flooder');
  pass(999);
  expect(late.state).toBe('waiting');
  pass(1);
  expect(late.cause).toBe('waited-too-long');
  expect(
    enterMany(6, 'flooder')
      .map(({ cause }) => cause)
      .slice(3),
  ).toEqual([undefined, 'over-share', 'over-share']);
  expect(enterMany(20, 'polite').filter(({ cause }) => cause)).toEqual([]);
});

test('the default wait follows the latency, from 1 to 30 s', () => {
  const waitAfter = (ms) => {
    const { queue, enter, serve } = queueOf({ maxWaitMs: undefined });
    enter('a');
    serve(1, () => ms);
    return queue.maxWaitMs;
  };
  expect([10, 800, 60_000].map(waitAfter)).toEqual([1000, 4000, 30_000]);
});

test('a key that holds every seat with requests that hang does not keep others out', () => {
  const { queue, enter, enterMany, pass } = queueOf({ max: undefined });
  enterMany(queue.seats, 'hanging');
  pass(100);
  expect(enter('polite').state).toBe('seated');
});

test('a million keys leave a bounded number of flows, and each step stays logarithmic', () => {
  const { queue, clock } = queueOf({ max: 4, maxWaiting: 4096 });
  const seated = [];
  let comparisons = 0;
  for (const heap of [queue.room.withinShare, queue.room.overShare, queue.room.byDemand]) {
    const { isBefore } = heap;
    heap.isBefore = (a, b) => ++comparisons && isBefore(a, b);
  }
  const keys = 1_000_000;
  for (let i = 0; i < keys; i++) {
    const ticket = new Ticket(`${i}`, 1, 'normal');
    ticket.onTurn = () => ticket.state === 'seated' && seated.push(ticket);
    clock.now += 0.01;
    queue.enter(ticket, clock.now);
    if (i < 4) seated.push(ticket);
    if (i % 10 === 9) queue.leave(seated.shift(), 'answered', clock.now);
  }
  expect(queue.flows.byKey.size).toBeLessThanOrEqual(10_000 + 4096 + 4);
  expect(comparisons / keys).toBeLessThan(10 * Math.log2(4096));
});

test('the state gives each heavy key its share', () => {
  const { queue, clock, enterMany, pass } = queueOf({ max: 4 });
  enterMany(1, 'small');
  enterMany(5, 'large');
  pass(500);
  expect(stateOf(queue, clock.now)).toMatchObject({
    phase: 'fixed',
    seatsTaken: 4,
    waiting: 2,
    heaviest: [
      { key: 'large', share: expect.closeTo(0.75), seats: 3, waiting: 2 },
      { key: 'small', share: expect.closeTo(0.25), seats: 1, waiting: 0 },
    ],
  });
});

test.each([1, 2, 3, 4, 5, 6])('random steps keep its books straight, with seed %i', (seed) => {
  const random = seededRandom(seed);
  const pick = (list) => list[Math.floor(random() * list.length)];
  const max = seed % 2 ? 3 : undefined;
  const { queue, clock, enter, pass } = queueOf({ max, maxWaitMs: undefined, maxWaiting: 30 });
  let open = [];
  for (let step = 0; step < 10_000; step++) {
    const roll = random();
    const options = { weight: pick([0.1, 1, 4]), priority: pick(['high', 'normal', 'low']) };
    if (roll < 0.5) open.push(enter(pick([...'aaaabbcde']), options));
    else if (roll < 0.6) pass(pick([0, 1, 20, 20, 3000]));
    else if (open.length > 0)
      queue.leave(pick(open), pick(['answered', 'answered', 'overloaded', 'unknown']), clock.now);
    open = open.filter(({ state }) => state === 'waiting' || state === 'seated');
    const waiting = open.filter(({ state }) => state === 'waiting').length;
    const isIdling = waiting > 0 && queue.seatsTaken < queue.seats;
    if (
      queue.waiting !== waiting ||
      waiting > 30 ||
      isIdling ||
      open.length - waiting > (max ?? Infinity) ||
      !(queue.seats >= 1)
    )
      expect.fail(`step ${step}: ${JSON.stringify(stateOf(queue, clock.now))}`);
  }
  for (const ticket of open) queue.leave(ticket, 'unknown', clock.now);
  pass(1e6);
  expect({
    taken: queue.seatsTaken,
    waiting: queue.waiting,
    weight: queue.flows.activeWeight,
  }).toEqual({ taken: 0, waiting: 0, weight: 0 });
});
