import { describe, expect, test } from 'vitest';
import { UNITS } from '../../../src/fronts/envoy/messages.ts';
import { Limits } from '../../../src/fronts/envoy/rules/limits.ts';
import { readRuleFile } from '../../../src/fronts/envoy/rules/rule-file.ts';
import { readSettings } from '../../../src/fronts/envoy/settings.ts';

async function read(texts, mergeDomains = false) {
  const context = { domains: new Map(), limits: new Limits(false), mergeDomains, quotaMode: false };
  const problems = [];
  for (const [i, text] of [texts].flat().entries())
    problems.push(...(await readRuleFile(`${i}.yaml`, text, context)));
  return { problems, nodes: context.domains.get('d')?.nodes };
}

const withNodes = (...nodes) =>
  `domain: d\ndescriptors:\n${nodes.map((node) => `  - ${node}\n`).join('')}`;
const withLimit = (fields) => withNodes(`{ key: k, rate_limit: { ${fields} } }`);

test.each(['fixed-window', 'fixed_window', 'FixedWindow'])(
  'a month of %s follows the calendar when that is asked for',
  (algorithm) => {
    const monthly = { requestsPerUnit: 1, unit: UNITS.indexOf('MONTH') };
    const limit = new Limits(true).withAlgorithm('d', monthly, { algorithm }, false);
    expect(limit.followsCalendar).toBe(true);
  },
);

test('values keep the text that they were written as', async () => {
  const values = ['123', 'true', 'yes', '007', '0x10', '2024-01-01', '10.0.0.1', '12:30'];
  const { problems, nodes } = await read(
    withNodes(...values.map((value) => `key: k\n    value: ${value}`), 'key: k\n    value: ~'),
  );
  expect([problems, nodes.map(({ value }) => value)]).toEqual([[], [...values, '']]);
});

test('YAML 1.1 flags, anchors, merges, repeated keys and a second document are taken as Go takes them', async () => {
  const text = withNodes(
    '{ key: a, shadow_mode: y, quota_mode: off, rate_limit: &base { unit: Hour, requests_per_unit: 1, requests_per_unit: 1_000 } }',
    '{ key: b, rate_limit: { <<: *base, unit: day, shadow_mode: true } }',
  );
  const { problems, nodes } = await read(
    `\ufeff${text}---\nnonsense: 1\n`.replaceAll('\n', '\r\n'),
  );
  expect(problems).toEqual([]);
  expect(nodes.map(({ rule }) => rule)).toMatchObject([
    { shadow: true, quota: false, rate: { unit: 3, requestsPerUnit: 1000 } },
    { shadow: false, rate: { unit: 4, requestsPerUnit: 1000 } },
  ]);
});

test.each([
  ['', /:1: domain is required/],
  ['domain: [', /:1: /],
  ['domain: d\ndescriptor: []', /:2: descriptor: unknown key: did you mean "descriptors"/],
  ['domain: d\n1: a', /:2: 1: unknown key/],
  [withNodes('just text'), /:3: each descriptor must be a map/],
  [withNodes('value: v'), /:3: key is required/],
  [withNodes('key: k', 'key: k'), /:4: k is given twice/],
  [withNodes('{ key: k, value: 1.5 }'), /put quotes round 1.5/],
  [withNodes('{ key: k, value: *any }'), /put quotes round a value that starts with \*/],
  [withNodes('&loop { key: k, descriptors: [*loop] }'), /stands inside its own anchor/],
  [withNodes('{ key: k, value: v, share_threshold: true }'), /needs a value with a \*/],
  [withNodes('{ key: k, shadow_mode: "true" }'), /true or false, without quotes/],
  [withNodes('{ key: k, burst: 3 }'), /burst: unknown key/],
  [withLimit('requests_per_unit: 1'), /unit must be one of second/],
  [withLimit('unit: fortnight'), /unit must be one of/],
  [withLimit('unit: day, unlimited: true'), /cannot have a unit/],
  ...['"5"', '-1', '4294967296', '1e3'].map((count) => [
    withLimit(`unit: day, requests_per_unit: ${count}`),
    /whole number from 0/,
  ]),
  [withLimit('unit: day, name: a, replaces: [{ name: a }]'), /another rule/],
  [withLimit('unit: day, replaces: [{ name: "" }]'), /another rule/],
  [withLimit('unit: day, algorithm: gcra'), /algorithm: "gcra" is not one of/],
  [
    withLimit('unit: day, requests_per_unit: 1, algorithm: sliding-log, sync: leased'),
    /cannot serve/,
  ],
  [
    withLimit('unit: day, requests_per_unit: 1, sync: leased, count_refused: true'),
    /needs sync: exact/,
  ],
])('fault %# is reported by file and line', async (text, message) => {
  const { problems } = await read(text);
  expect(problems[0]).toMatch(/^0.yaml:\d+: /);
  expect(problems[0]).toMatch(message);
});

test('a domain may be in two files only when merged, and then not with the same node', async () => {
  const [a, b] = [withNodes('key: a'), withNodes('key: b')];
  expect((await read([a, b])).problems).toEqual([
    expect.stringMatching(/^1.yaml:1: .*MERGE_DOMAIN_CONFIG/),
  ]);
  expect(await read([a, b], true)).toMatchObject({
    problems: [],
    nodes: [{ key: 'a' }, { key: 'b' }],
  });
  expect((await read([a, a], true)).problems).toEqual([
    expect.stringMatching(/^1.yaml:3: a is given twice/),
  ]);
});

describe('the environment', () => {
  test.each([
    [{}, undefined],
    [
      { REDIS_URL: 'redis:6379', REDIS_AUTH: 'me:a:b' },
      { url: 'redis://redis:6379', username: 'me', password: 'a:b' },
    ],
    [
      { REDIS_URL: '/run/redis.sock', CACHE_KEY_PREFIX: 'eu_' },
      { socket: '/run/redis.sock', prefix: 'eu_weirgate' },
    ],
    [
      { REDIS_URL: 'a:1, b:2', REDIS_TYPE: 'CLUSTER', REDIS_TLS: 'true' },
      { cluster: ['a:1', 'b:2'], tls: {} },
    ],
    [
      { REDIS_URL: 'main,a:1', REDIS_TYPE: 'sentinel', REDIS_SENTINEL_AUTH: 's', REDIS_AUTH: 'p' },
      { sentinel: { name: 'main', nodes: ['a:1'], password: 's' }, password: 'p' },
    ],
  ])('%j gives its store', (env, store) => {
    expect(readSettings(env)).toMatchObject({
      store,
      http: { port: 8080 },
      grpc: { port: 8081 },
      debug: { port: 6070 },
    });
  });

  test('names all that is wrong or cannot be honoured', () => {
    const env = {
      BACKEND_TYPE: 'memcache',
      CONFIG_TYPE: 'GRPC_XDS_DELTA',
      SHADOW_MODE: 'yes',
      PORT: 'x',
      GRPC_SERVER_USE_TLS: '1',
    };
    for (const name of [
      'BACKEND_TYPE',
      'CONFIG_TYPE',
      'SHADOW_MODE',
      'PORT',
      'GRPC_SERVER_TLS_CERT',
    ]) {
      expect(() => readSettings(env)).toThrow(new RegExp(`^${name}: `, 'm'));
    }
  });
});
