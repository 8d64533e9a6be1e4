import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { loadPolicy } from '../../src/config/load.ts';
import { SetupError } from '../../src/core/setup-error.ts';
import { consumer } from '../support/callers.js';
import { certificate, policyFile, readProjectFile } from '../support/files.js';
import { seededDraws } from '../support/random.js';

function fullPolicy() {
  const { certFile: cert, keyFile: key } = certificate();
  const match = { method: ['POST'], path: ['/a/:id'], host: 'a.test', header: [{ 'X-A': ['1'] }] };
  return {
    $schema: 'policy.schema.json',
    listen: 8080,
    tls: { cert, key },
    proxyProtocol: true,
    decisionApi: { listen: 9003, token: 't', tls: { cert, key }, slotTimeout: '1m' },
    extProc: { listen: 9002, tls: { cert, key, ca: cert } },
    prices: { 'gpt-*': { input: 2, output: 8 } },
    upstream: { url: 'https://up', timeout: '1s', preserveHost: true, ca: cert },
    routes: [
      {
        match: { path: '/r/*' },
        stripPrefix: '/r',
        upstream: { url: ['http://other'], headers: { A: 'b' } },
      },
    ],
    store: {
      sentinel: { name: 'main', nodes: ['a:26379'], password: 'p' },
      ...{ db: 1, tls: { ca: cert }, prefix: 'p', timeout: '1s', minNodes: 2, onFailure: 'deny' },
    },
    webhooks: [{ url: 'https://example.com/hooks', secret: 'a'.repeat(32) }],
    database: { url: 'postgres://db/weirgate', schema: 'limits' },
    ...{ state: 'none', workers: 2, trustedProxies: ['10.0.0.0/8'], ipv6Prefix: 56 },
    limits: {
      a: { rate: '5/s', burst: 9, queue: 1, start: 'empty', by: ['ip', 'param:id'], match },
      b: {
        ...{ rate: '5/day', algorithm: 'fixed-window', timezone: 'UTC', by: 'consumer', cost: 2 },
        ...{ sync: 'periodic', syncInterval: '1s', shadow: true, fingerprint: false },
        ...{ plans: { pro: { rate: '9/day' } }, settle: 'header:X-Cost', refundOn: ['5xx'] },
      },
      c: {
        ban: { for: '1h', after: 2 },
        except: [{ query: { a: { like: '*' } } }],
        algorithm: 'concurrency',
        max: 1,
        plans: { pro: 'unlimited' },
      },
    },
    consumers: consumer('ci', { tenant: 't', plan: 'pro', limits: { b: { rate: '7/day' } } }),
    jwt: { secret: 's'.repeat(32), issuer: ['i'], audience: 'a', tenantClaim: 't', planClaim: 'p' },
    unknownCallers: 'refuse',
    admin: { listen: 9090, token: 't' },
    exempt: [{ ip: ['10.0.0.1'], path: '/healthz' }],
    public: [{ path: '/login' }],
    headers: ['draft-11'],
    cors: { origins: ['https://a.test'], credentials: true },
    ...{
      addressHeader: 'X-Ip',
      apiKeyIn: ['basic'],
      decisionLog: 'all',
      maxBuffered: '200MiB',
      maxBody: '1MiB',
      quotaPath: '/q',
    },
    refusal: { status: 403, headers: { A: 'b' }, body: { a: 'b' } },
    ...{ maxKeys: 10, maxWaiting: 10, maxConnections: 10, drainDelay: '1s', drainTimeout: '1s' },
  };
}

const isNested = (value) => typeof value === 'object' && value !== null;

const pathsIn = (value) =>
  Object.entries(isNested(value) ? value : {}).flatMap(([key, child]) => [
    [key],
    ...pathsIn(child).map((path) => [key, ...path]),
  ]);

const WRONG = [undefined, null, '', 'x', -1.5, true, [], [null], {}, { toString: 1 }];
const MISTAKES = [
  ...WRONG.map((value) => () => structuredClone(value)),
  (old) => ({ ...old, unknown: 1 }),
  (old) => [[old]],
];

function mutate(policy, path, mistake) {
  const parent = path.slice(0, -1).reduce((outer, key) => outer?.[key], policy);
  if (isNested(parent)) parent[path.at(-1)] = mistake(parent[path.at(-1)]);
}

/** Each case is some mistakes to make together. Gives those that end in anything but a report. */
async function crashesAmong(policy, cases) {
  const file = policyFile('');
  const crashes = [];
  for (const mistakes of cases) {
    const mutant = structuredClone(policy);
    for (const [path, mistake] of mistakes) mutate(mutant, path, mistake);
    writeFileSync(file, JSON.stringify(mutant));
    const error = await loadPolicy(file).then(
      () => undefined,
      (fault) => fault,
    );
    const isInternal = /Cannot (read|convert)|is not (a function|iterable)/.test(error?.message);
    if (error && (!(error instanceof SetupError) || isInternal)) {
      crashes.push(`${mistakes.map(([path]) => path.join('.')).join(' and ')}: ${error.message}`);
    }
  }
  return crashes;
}

test('the policy that is mutated is valid, and has every setting that can go with upstream', async () => {
  const policy = fullPolicy();
  expect((await loadPolicy(policyFile(stringify(policy)))).rules).toHaveLength(3);
  const { properties } = JSON.parse(readProjectFile('policy.schema.json'));
  expect(Object.keys(properties).filter((key) => !(key in policy))).toEqual(['forwardAuth']);
});

test.each(MISTAKES.map((mistake, i) => [i, mistake]))(
  'mistake %i gives no stack trace at any path',
  async (_, mistake) => {
    const policy = fullPolicy();
    const cases = pathsIn(policy).map((path) => [[path, mistake]]);
    expect(await crashesAmong(policy, cases)).toEqual([]);
  },
);

test.each([1, 2])('nor do several at once, with seed %i', async (seed) => {
  const [policy, draw] = [fullPolicy(), seededDraws(seed)];
  const paths = pathsIn(policy);
  const any = (choices) => choices[draw(choices.length)];
  const cases = Array.from({ length: 100 }, () => [0, 1, 2].map(() => [any(paths), any(MISTAKES)]));
  expect(await crashesAmong(policy, cases)).toEqual([]);
});

test.each([
  ['upstream: { url: http://up, timout: 1s }', 'upstream.timout', 'timeout'],
  ['admin: { listen: 9090, tokn: t }', 'admin.tokn', 'token'],
  ['cors: { origins: "*", credential: false }', 'cors.credential', 'credentials'],
  ['store: { url: "redis://r", prefx: p }', 'store.prefx', 'prefix'],
])('%s gets its line and the key that was meant', async (line, key, meant) => {
  const file = policyFile(`limits: {}\nroutes: { upstream: http://up }\n${line}`);
  await expect(loadPolicy(file)).rejects.toMatchObject({
    problems: [`${file}:3: ${key}: unknown key: did you mean "${meant}"?`],
  });
});
