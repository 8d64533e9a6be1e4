import { expect, test } from 'vitest';
import { Budget } from '../../src/core/budget.ts';
import { Heap } from '../../src/core/heap.ts';
import { RoundRobin } from '../../src/core/round-robin.ts';
import { seededDraws } from '../support/random.js';

function budgetOf(capacity) {
  const [budget, evicted] = [new Budget(capacity), []];
  const hold = (client, size, name = `${client} ${size}`) => {
    const claim = budget.claim(client, () => evicted.push(name));
    claim.resize(size);
    return claim;
  };
  return { budget, evicted, hold };
}

test('the client that holds the most loses its largest claim, though another has a larger one', () => {
  const { budget, evicted, hold } = budgetOf(100);
  for (const size of [20, 25, 15]) hold('flooder', size);
  hold('uploader', 40);
  hold('newcomer', 10);
  expect({ evicted, used: budget.used }).toEqual({ evicted: ['flooder 25'], used: 85 });
});

test('among equal clients and equal claims, the newest gives way', () => {
  const { evicted, hold } = budgetOf(4);
  for (const name of ['a1', 'a2', 'b1', 'b2', 'a3']) hold(name[0], 1, name);
  expect(evicted).toEqual(['a3']);
  const full = budgetOf(2);
  for (const client of 'abc') full.hold(client, 1);
  expect(full.evicted).toEqual(['c 1']);
});

test('a claim that was evicted or released holds nothing more', () => {
  const { budget, hold } = budgetOf(10);
  const [evicted, released] = [hold('a', 11), hold('b', 5)];
  released.release();
  for (const claim of [evicted, released]) claim.resize(3);
  expect(budget.used).toBe(0);
});

test('a heap gives its least item through random changes and removals', () => {
  const draw = seededDraws(7);
  const heap = new Heap((a, b) => a.rank < b.rank);
  const items = Array.from({ length: 50 }, () => ({ rank: 0, heapIndex: -1 }));
  const inside = new Set();
  for (let i = 0; i < 5000; i++) {
    const item = items[draw(items.length)];
    if (draw(3) === 0) {
      heap.delete(item);
      inside.delete(item);
    } else {
      item.rank = draw(1000);
      heap.update(item);
      inside.add(item);
    }
    expect(heap.first?.rank ?? Infinity).toBe(Math.min(...[...inside].map(({ rank }) => rank)));
  }
});

test('clients take turns, and a busy one is passed over', () => {
  const queue = new RoundRobin();
  const leaves = ['a1', 'a2', 'a3', 'b1', 'c1', 'c2'].map((item) => queue.add(item[0], item));
  leaves[1]();
  const taken = [queue.next(new Set(['a']))];
  while (!queue.isEmpty) taken.push(queue.next());
  expect(taken).toEqual(['b1', 'a1', 'c1', 'a3', 'c2']);
});
