import { AggregatorRegistry } from 'prom-client';
import { expect, onTestFinished, test, vi } from 'vitest';
import { exposition, familiesOf, joined, textOf } from '../../src/observe/metrics/families.ts';
import { Metrics } from '../../src/observe/metrics.ts';
import { limitOf } from '../support/limits.js';

function metricsOf(count) {
  const metrics = new Metrics();
  const limit = limitOf({ rate: '1/s' });
  metrics.useLimits(
    Array.from({ length: count }, (_, i) => ({
      limit: { ...limit, name: `limit${i}` },
      global: false,
    })),
  );
  return metrics;
}

test('the text and the joined figures are those that prom-client would give', async () => {
  const [one, other] = [metricsOf(60), metricsOf(2)];
  one.badToken('a "quoted" \\ and\nbroken reason');
  for (const metrics of [one, other]) metrics.upstreamAnswered('http://up', 200, 30);
  other.reloaded(false);
  expect(await textOf(one.registry)).toBe(await one.registry.metrics());
  const processes = [await familiesOf(one.registry), await familiesOf(other.registry)];
  expect(await joined(processes)).toEqual(
    await AggregatorRegistry.aggregate(processes).getMetricsAsJSON(),
  );
});

test('a scrape of 10,000 limits gives the event loop back after each few thousand samples', async () => {
  const { registry } = metricsOf(10_000);
  // On this clock every step is too long, so the turns show how large a step is.
  let now = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => (now += 10));
  onTestFinished(() => clock.mockRestore());
  let turns = 0;
  let timer = setImmediate(function count() {
    turns++;
    timer = setImmediate(count);
  });
  onTestFinished(() => clearImmediate(timer));
  const withTurns = async (step, work) => {
    turns = 0;
    const result = await work();
    expect(turns, step).toBeGreaterThan(200);
    return result;
  };

  const families = await withTurns('reading', () => familiesOf(registry));
  const whole = await withTurns('joining', () => joined([families]));
  const text = await withTurns('writing', async () => {
    let written = '';
    for await (const piece of exposition(whole)) written += piece;
    return written;
  });
  expect(text.match(/^weirgate_decisions_total/gm)).toHaveLength(30_000);
});
