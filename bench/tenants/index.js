import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startUpstream, startWeirgate } from '../gateway/servers.js';
import { paired } from '../lib/paired.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFolder } from '../lib/scratch.js';

const MANY = 10_000;
const UPGRADED = 2_000_000_000;

function policyOf(count, plan) {
  const consumers = Array.from(
    { length: count },
    (_, i) => `  consumer-${i}:
    keys: ["sha256:${hash('sha256', `key-${i}`)}"]
    tenant: tenant-${i >> 2}
    plan: ${plan}`,
  );
  return `limits:
  quota: { rate: 1000000000/h, by: tenant, plans: { pro: { rate: ${UPGRADED}/h } } }
consumers:
${consumers.join('\n')}`;
}

/** From saving the file until a caller sees the new plan, and the slowest request meanwhile. */
async function upgrade(url, file, text) {
  const savedAt = performance.now();
  writeFileSync(file, text);
  let slowestMs = 0;
  for (let limit; limit !== UPGRADED; await sleep(5)) {
    const sentAt = performance.now();
    assert.ok(sentAt - savedAt < 20_000, 'the policy was not reloaded');
    const response = await fetch(url, { headers: { 'x-api-key': 'key-0' } });
    await response.text();
    limit = Number(response.headers.get('x-ratelimit-limit'));
    slowestMs = Math.max(slowestMs, performance.now() - sentAt);
  }
  return { reloadMs: performance.now() - savedAt, slowestMs };
}

async function startWith(count, upstreamPort) {
  const file = join(scratchFolder(), 'policy.yaml');
  writeFileSync(file, policyOf(count, 'free'));
  const { port, stop } = await startWeirgate(upstreamPort, file);
  return { file, stop, url: `http://127.0.0.1:${port}/` };
}

export async function run() {
  const upstream = await startUpstream();
  const [one, many] = [await startWith(1, upstream.port), await startWith(MANY, upstream.port)];
  const { base, other, ratio } = await paired(one.url, many.url, true, 'x-api-key: key-0');
  await Promise.all([one.stop(), many.stop()]);
  const reloads = await interleave([1, MANY], async (count) => {
    const { url, file, stop } = await startWith(count, upstream.port);
    return upgrade(url, file, policyOf(count, 'pro')).finally(stop);
  });
  await upstream.stop();
  table(
    'A caller with an API key',
    ['Consumers', 'Proxied a second', 'From saving to the new plan, ms', 'Slowest request, ms'],
    [
      [1, base, ...Object.values(reloads[1])],
      [MANY, other, ...Object.values(reloads[MANY])],
    ],
  );
  target('10,000 consumers, × one', ratio, { atLeast: 0.95 });
  target('reload of 10,000 consumers, ms', reloads[MANY].reloadMs, { atMost: 2000 });
}
