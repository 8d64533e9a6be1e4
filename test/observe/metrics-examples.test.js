import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { memoryStore } from '../../src/index.ts';
import { publishDatabase } from '../../src/observe/metrics/database-metrics.ts';
import { Metrics } from '../../src/observe/metrics.ts';
import { ROOT, readProjectFile, tempFolder } from '../support/files.js';
import { limitOf } from '../support/limits.js';
import { scrape } from '../support/metrics.js';

const ALERTS = 'examples/prometheus/alerts.yml';
const ALERT_TESTS = 'examples/prometheus/alerts.test.yml';
const GRAFANA = 'examples/grafana/weirgate.json';

function promtool(args, input) {
  const { status, stdout, stderr } = spawnSync('promtool', args, { cwd: ROOT, input });
  expect(status, `${stdout}${stderr}`).toBe(0);
}

/** Metrics in which every name has a series. */
function busyMetrics() {
  const metrics = new Metrics();
  const limits = [{ queue: 5 }, { sync: 'leased' }, { sync: 'periodic' }].map((options, i) =>
    limitOf({ rate: '10/s', ...options }, `a "limit"\\${i}`),
  );
  const store = memoryStore();
  const charges = limits.map((limit) => ({ limit, key: 'global', cost: 1 }));
  metrics.watch(store);
  publishDatabase(metrics.registry, { isWhole: true }, undefined);
  metrics.useLimits(limits.map((limit) => ({ limit, global: true })));
  metrics.decided(store.consume(charges), charges);
  metrics.upstreamAnswered({ url: new URL('http://127.0.0.1:3000') }, 200, 5);
  metrics.rejected('NO_ROUTE');
  metrics.paidBeyond(limits[0], charges[0]);
  metrics.unnamedClient('10.0.0.1', 'x-real-ip');
  store.events.counted('conflicts', limits[0], 1);
  const heaviest = [{ key: '=a "key"\\', weight: 1, share: 1, seats: 1, waiting: 1 }];
  const state = () => ({ seats: 1, seatsTaken: 1, waiting: 1, heaviest });
  metrics.queueOpened({ name: 'backend', upstream: '', shadow: false, state });
  return metrics;
}

const namesIn = (file) => [...new Set(readProjectFile(file).match(/\bweirgate_\w+/g))];

test('promtool finds nothing wrong with the output', async () => {
  promtool(['check', 'metrics'], await busyMetrics().registry.metrics());
});

test('the alerts are valid, and each fires when its test says', () => {
  promtool(['check', 'rules', '--lint-fatal', ALERTS]);
  promtool(['test', 'rules', ALERT_TESTS]);
  const { groups } = parse(readProjectFile(ALERTS));
  const { tests } = parse(readProjectFile(ALERT_TESTS));
  expect(tests.map((each) => each.alert_rule_test[0].alertname)).toEqual(
    groups.flatMap(({ rules }) => rules.map(({ alert }) => alert)),
  );
});

test("the Grafana dashboard's queries are valid", () => {
  const rules = JSON.parse(readProjectFile(GRAFANA))
    .panels.flatMap(({ targets = [] }) => targets)
    .map(({ expr }, i) => ({
      record: `query${i}`,
      expr: expr.replaceAll('$__rate_interval', '1m'),
    }));
  expect(rules.length).toBeGreaterThan(20);
  const folder = tempFolder({ 'rules.yml': stringify({ groups: [{ name: 'panels', rules }] }) });
  promtool(['check', 'rules', join(folder, 'rules.yml')]);
});

test.each([ALERTS, GRAFANA])('every metric that %s names exists', async (file) => {
  const existing = Object.keys(await scrape(busyMetrics())).map((name) => name.split('{')[0]);
  expect(namesIn(file).length).toBeGreaterThan(5);
  expect(namesIn(file).filter((name) => !existing.includes(name))).toEqual([]);
});

test('the manual lists exactly the metrics that there are', () => {
  const names = busyMetrics()
    .registry.getMetricsAsArray()
    .map(({ name }) => name);
  expect(namesIn('docs/reference/monitoring.md').sort()).toEqual(names.sort());
});
