import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { descriptor, startService, yearly } from '../fronts/envoy/service.js';
import { repeat } from '../support/limits.js';
import { samplesOf } from '../support/metrics.js';

const RULES = [
  { key: 'k', rate_limit: yearly(2) },
  { key: 'trial', shadow_mode: true, rate_limit: yearly(1) },
];

const scrape = async (service) => samplesOf(await service.metrics());

test.each([
  ['false', { allowed: 2, refused: 1 }, { allowed: 3, refused: 1, shadow_refused: 2 }],
  ['true', { allowed: 3, refused: 0 }, { allowed: 3, refused: 0, shadow_refused: 3 }],
])('with SHADOW_MODE=%s, calls and rules are counted', async (SHADOW_MODE, calls, rules) => {
  const service = await startService(RULES, { SHADOW_MODE });
  await repeat(3, () => service.ask(['k=1', 'trial=1']));
  await service.ask(['unknown=1']);
  const samples = await scrape(service);
  for (const [outcome, count] of Object.entries(calls))
    expect(samples[`weirgate_requests_total{outcome="${outcome}"}`], outcome).toBe(count);
  for (const [outcome, count] of Object.entries(rules))
    expect(samples[`weirgate_decisions_total{limit="envoy.d",outcome="${outcome}"}`], outcome).toBe(
      count,
    );
  expect(samples['weirgate_keys_held{limit="envoy.d"}']).toBe(2);
});

test("reloads are counted, and callers' overrides and domains add no series", async () => {
  const service = await startService([]);
  const names = async () =>
    Object.keys(await scrape(service)).filter((name) => name.startsWith('weirgate_'));
  const write = (text) => writeFileSync(join(service.root, 'ratelimit/config/rules.yaml'), text);
  const before = await names();
  write('domain: [');
  await expect
    .poll(() => scrape(service))
    .toMatchObject({
      weirgate_last_reload_successful: 0,
      'weirgate_reloads_total{outcome="succeeded"}': 0,
    });
  write(stringify({ domain: 'd', descriptors: [] }));
  await expect
    .poll(() => scrape(service))
    .toMatchObject({
      weirgate_last_reload_successful: 1,
      'weirgate_reloads_total{outcome="succeeded"}': 1,
    });

  const overrides = Array.from({ length: 100 }, (_, i) =>
    descriptor(`k=${i}`, { limit: { requestsPerUnit: i + 1, unit: i % 2 ? 'DAY' : 'YEAR' } }),
  );
  await service.ask(overrides);
  await service.ask(overrides, { domain: 'invented' });
  expect(await names()).toEqual(before);
  expect(
    (await scrape(service))['weirgate_decisions_total{limit="envoy.d",outcome="allowed"}'],
  ).toBe(100);
});
