// How `quotaPath` spares the database.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { modelCostName } from '../../../src/core/money.ts';
import { TeamCosts } from '../../../src/customers/usage/team-costs.ts';

const HOUR = 3_600_000;
const PERIOD = { start: 1000 * HOUR, end: 3000 * HOUR };
const rowAt = (hour) => ({ hour: hour * HOUR, tokens: { [modelCostName('m')]: 5, calls: 1 } });

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

function setUp() {
  const database = { reads: 0, answer: async () => [0, 1, 2, 3].map(rowAt) };
  async function* history() {
    database.reads++;
    yield await database.answer();
  }
  const costs = new TeamCosts(history, () => false, Date.now);
  const costOf = async (tenant) => (await costs.of({ tenant }, PERIOD))?.byModel.get('m');
  return { database, costOf };
}

test('many requests of one team share one read, which has only its period', async () => {
  const { database, costOf } = setUp();
  const answers = await Promise.all(Array.from({ length: 100 }, () => costOf('acme')));
  expect(new Set([...answers, await costOf('acme')])).toEqual(new Set([10]));
  expect(database.reads).toBe(1);
});

test('the last sum stands while the database fails', async () => {
  const { database, costOf } = setUp();
  await costOf('acme');
  database.answer = () => Promise.reject(new Error('away'));
  await vi.advanceTimersByTimeAsync(3000);
  expect(await costOf('acme')).toBe(10);
  expect(database.reads).toBe(2);
});

test('a database that hangs gets one read, and holds nobody for over half a second', async () => {
  const { database, costOf } = setUp();
  database.answer = () => new Promise(() => {});
  const answers = Promise.all(Array.from({ length: 200 }, (_, i) => costOf(`team ${i}`)));
  await vi.advanceTimersByTimeAsync(500);
  expect(new Set(await answers)).toEqual(new Set([undefined]));
  expect(database.reads).toBe(1);
});
