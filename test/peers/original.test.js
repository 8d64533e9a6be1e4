import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import {
  clientOf,
  descriptor,
  environmentFor,
  rulesRoot,
  startAt,
  yearly,
} from '../fronts/envoy/service.js';
import { forThisTest, PATIENT } from '../support/fleet.js';
import { start } from '../support/processes.js';
import { seededDraws } from '../support/random.js';
import { randomPort, startRedis } from '../support/redis-servers.js';

const { RATELIMIT_BINARY } = process.env;

const rule = (key, count, more, limit) => ({ key, rate_limit: yearly(count, limit), ...more });
const quota = (count, more) => ({ quota_mode: true, rate_limit: yearly(count), ...more });
const RULES = [
  rule('ip', 40),
  rule('ip', 0, { value: 'v0' }),
  { key: 'ip', value: 'v1', rate_limit: { unlimited: true } },
  rule('path', 300, { value: 'v1*' }),
  rule('path', 500, { value: 'v2*', share_threshold: true }),
  rule('trial', 20, { shadow_mode: true }),
  { key: 'monthly', rate_limit: { unit: 'month', requests_per_unit: 30 } },
  rule('base', 25, { metadata: { tier: 'base', limits: { base: 25 } } }, { name: 'base' }),
  rule('vip', 50, { metadata: { limits: { vip: 50 } } }, { replaces: [{ name: 'base' }] }),
  { key: 'tenant', descriptors: [rule('user', 4), rule('user', 90, { value: 'v3' })] },
  { key: 'quota', ...quota(15) },
  { key: 'model', ...quota(30, { descriptors: [{ key: 'user', ...quota(3) }] }) },
];
const SHAPES =
  'ip path trial monthly base vip tenant tenant,user quota model model,user other ip,user'.split(
    ' ',
  );

function randomCall(draw) {
  // Each shape comes once at most, so that no two descriptors share a counter.
  const shapes = new Set(Array.from({ length: 1 + draw(4) }, () => SHAPES[draw(SHAPES.length)]));
  const descriptors = [...shapes].map((shape) => {
    const text = shape.replace(/\w+/g, (key) => `${key}=v${draw(draw(60) + 1)}`);
    const override = { limit: { requestsPerUnit: 10 + draw(20), unit: 'YEAR' } };
    const extras = [{ hitsAddend: { value: draw(4) } }, shape === 'other' && override];
    return descriptor(text, extras[draw(8)]);
  });
  return [descriptors, { domain: draw(50) ? 'd' : ['', 'unknown'][draw(2)], hitsAddend: draw(3) }];
}

/** The seconds until a reset may tick between two calls, so they are taken out and compared apart. */
function apart(answer) {
  const seconds = [];
  const text = JSON.stringify(answer, (key, value) => {
    // The original has this only after f2fb157, the last commit that these tests were run against.
    if (key === 'passedBackends') return undefined;
    const isReset = key === 'durationUntilReset' || value?.key === 'RateLimit-Reset';
    return isReset ? seconds.push(Number(value.seconds ?? value.value)) : value;
  });
  return { answer: JSON.parse(text), seconds };
}

describe.skipIf(!RATELIMIT_BINARY)('envoyproxy/ratelimit', () => {
  test.each([
    [10_000, {}],
    [3000, { RESPONSE_DYNAMIC_METADATA: 'true', LIMIT_RESPONSE_HEADERS_ENABLED: 'true' }],
    [2000, { QUOTA_MODE: 'true', RESPONSE_DYNAMIC_METADATA: 'true' }],
    [2000, { SHADOW_MODE: 'true' }],
  ])(
    'gives the same answers to %i seeded calls under %j',
    { timeout: 300_000 },
    async (count, settings) => {
      const redis = await forThisTest(startRedis());
      const root = rulesRoot(stringify({ domain: 'd', descriptors: RULES }));
      const env = { REDIS_SOCKET_TYPE: 'tcp', REDIS_URL: redis.address, ...settings };
      const port = randomPort();
      start(RATELIMIT_BINARY, [], { env: environmentFor(root, { ...env, GRPC_PORT: port }) });
      const ours = await startAt(root, { ...env, WEIRGATE_TIMEOUT: PATIENT });
      const original = clientOf(`127.0.0.1:${port}`);
      await expect.poll(() => original.ask(['other=1']).catch(() => {})).toBeDefined();

      const draw = seededDraws(count);
      const outcomes = new Set();
      for (let i = 0; i < count; i++) {
        const request = randomCall(draw);
        const ask = ({ ask }) => ask(...request).catch(({ code, details }) => ({ code, details }));
        const [mine, theirs] = (await Promise.all([ask(ours), ask(original)])).map(apart);
        const where = `call ${i}: ${JSON.stringify(request)}`;
        expect(mine.answer, where).toEqual(theirs.answer);
        expect(
          mine.seconds.filter((s, n) => Math.abs(s - theirs.seconds[n]) > 2),
          where,
        ).toEqual([]);
        for (const { code } of mine.answer.statuses ?? [mine.answer]) outcomes.add(code);
      }
      expect(outcomes).toEqual(new Set(['OK', 'OVER_LIMIT', 2]));
    },
  );
});
