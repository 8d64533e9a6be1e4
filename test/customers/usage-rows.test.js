import { expect, test } from 'vitest';
import { groupedByCaller, limitsUsedIn, summed } from '../../src/customers/usage/rows.ts';
import { seededDraws } from '../support/random.js';

const rowOf = (more) => ({
  hour: 0,
  tenant: '',
  consumer: '',
  allowed: 1,
  refused: 0,
  tokens: {},
  ...more,
});

test('scattered rows are all kept, and each batch of them covers a narrow range of callers', async () => {
  const draw = seededDraws(1);
  const rows = Array.from({ length: 20_000 }, () =>
    rowOf({ tenant: `${100_000 + draw(100_000)}` }),
  );
  const grouped = await groupedByCaller(rows);
  expect(grouped).toHaveLength(rows.length);
  expect(new Set([...grouped, ...rows]).size).toBe(rows.length);
  expect(new Set(grouped).size).toBe(rows.length);
  for (let at = 0; at < grouped.length; at += 500) {
    const tenants = grouped.slice(at, at + 500).map(({ tenant }) => Number(tenant));
    expect(Math.max(...tenants) - Math.min(...tenants)).toBeLessThan(10_000);
  }
});

test('a limit may have the name of a property that every object has', () => {
  const row = rowOf({ tokens: JSON.parse('{"constructor":2,"__proto__":3}') });
  expect(JSON.stringify(summed([row, row])[0].tokens)).toBe('{"constructor":4,"__proto__":6}');
});

test('each limit is listed once for each day on which it charged', () => {
  const at = (time, tokens) => rowOf({ hour: Date.parse(time), tokens });
  const rows = [
    at('2027-01-02T00:00Z', { a: 1 }),
    at('2027-01-01T23:00Z', { b: 1, a: 1 }),
    at('2027-01-01T01:00Z', { b: 1 }),
  ];
  expect(limitsUsedIn(rows)).toEqual([
    { day: '2027-01-01', name: 'a' },
    { day: '2027-01-01', name: 'b' },
    { day: '2027-01-02', name: 'a' },
  ]);
});
