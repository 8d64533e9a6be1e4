import { generateKeyPairSync } from 'node:crypto';
import { join } from 'node:path';
import fc from 'fast-check';
import { SignJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import { loadPolicy } from '../../src/config/load.ts';
import { matchAny } from '../../src/policy/match.ts';
import { globTest } from '../../src/policy/patterns.ts';
import { hashed } from '../support/admin.js';
import { policyFile, tempFolder } from '../support/files.js';
import { policyText } from '../support/gateway.js';
import { sentRequest } from '../support/requests.js';

const consumers = {
  ann: { keys: [hashed('ann-key')], tenant: 'acme', plan: 'Pro' },
  bob: { keys: [hashed('bob-key')] },
};
const load = (settings) =>
  loadPolicy(policyFile(policyText({ upstream: 'http://up', consumers, ...settings })));
const withLimit = (limit) => load({ limits: { a: { rate: '100/s', ...limit } } });
const sending = (...headers) => ['/', { headers }];
const chargesOf = (policy, request) => policy.evaluate(sentRequest(...[request].flat())).charges;
const ANN = sending('x-api-key', 'ann-key');

// Each has a match, requests that it takes to the letter, those that only a limit takes, and the rest.
const CASES = [
  [{ ip: '10.0.0.0/8' }, [['/', { ip: '10.1.2.3' }]], [], ['/']],
  [{ query: 'page' }, ['/?page=1', '/?page'], ['/?PAGE=1', '/?a=1;page=2'], ['/?pages=1']],
  [{ query: { a: ['x', 'y'] } }, ['/?a=x'], ['/?a=X', '/?a=z&a=y', '/?a[]=x'], ['/?a=z', '/']],
  [{ cookie: { s: 'x' } }, [sending('cookie', 'b=1; s=x')], [sending('cookie', 's=y; s=x')], ['/']],
  [{ header: { Accept: '*/*' } }, [sending('accept', '*/*')], [], [sending('accept', 'a/b')]],
  [{ header: { A: { is: '*b*' } } }, [sending('a', '*b*')], [], [sending('a', 'abc')]],
  [
    { header: { A: { like: ['*Bot*', 'é*'] } } },
    [sending('a', 'a bOT/1'), sending('a', '\xc3\xa9x')],
    [sending('a', 'x', 'a', 'bot')],
    [sending('a', 'bo t'), '/'],
  ],
  [
    { header: { A: { regex: '^v\\d+$' } } },
    [sending('a', 'v12')],
    [sending('a', 'x, v1')],
    [sending('a', 'V1')],
  ],
  [{ host: { like: 'api-*' } }, [['/', { host: 'API-1.test' }]], [], ['/']],
  [
    { path: '/models/*:generate' },
    ['/models/m:generate'],
    ['/Models/m%3Agenerate/'],
    ['/models/a/b:generate'],
  ],
  [{ path: '/*.php' }, ['/a.php'], ['/A.PHP', '/x/../a.php'], ['/a/b.php', '/aphp']],
  [{ path: '/a/*/c' }, ['/a/b/c'], ['/a//b/c'], ['/a/c']],
  [{ path: { like: '*.php' } }, ['/a/b.PHP'], ['/a/b%2ephp', '/a.php/'], ['/a.php5']],
  [{ path: { regex: '^/v[0-9]+/[^a-z]' } }, ['/v1/X', '/v2/7'], ['/V1/7', '/%761/7'], ['/v1/x']],
  [{ path: { is: '/:a/*' } }, ['/:a/*'], [], ['/b/c']],
  [{ caller: 'anonymous' }, ['/', sending('x-api-key', 'wrong')], [], [ANN]],
  [{ caller: 'known' }, [ANN], [], ['/']],
  [
    { consumer: 'ann', tenant: { like: 'ac*' }, plan: 'PRO' },
    [ANN],
    [],
    [sending('x-api-key', 'bob-key'), '/'],
  ],
  [
    [{ method: 'DELETE', path: '/a' }, { path: '/b' }],
    [['/a', { method: 'DELETE' }], '/b'],
    [],
    ['/a'],
  ],
];

test.each(CASES)(
  '%j takes every spelling as a match, and only the plain one as an exception',
  async (match, sure, doubtful, others) => {
    const [matching, excepting, exempting] = [
      await withLimit({ match }),
      await withLimit({ except: match }),
      await load({ exempt: match }),
    ];
    const verdicts = (request) =>
      [matching, excepting, exempting].map((policy) => chargesOf(policy, request).length);
    for (const request of sure) expect(verdicts(request), `${request}`).toEqual([1, 0, 0]);
    for (const request of doubtful) expect(verdicts(request), `${request}`).toEqual([1, 1, 1]);
    for (const request of others) expect(verdicts(request), `${request}`).toEqual([0, 1, 1]);
  },
);

test('a glob agrees with the regex that it stands for', () => {
  const text = (unit) => fc.string({ unit: fc.constantFrom(...unit), maxLength: 8 });
  const agrees = (glob, value) =>
    globTest(glob)(value) === new RegExp(`^${glob.replaceAll('*', '.*')}$`).test(value);
  fc.assert(fc.property(text('ab*'), text('ab'), agrees), { seed: 1, numRuns: 3000 });
});

test('patterns that make a backtracking engine run for ever still answer', async () => {
  const patterns = { regex: '(a+)+$b', like: `${'*a'.repeat(20)}*b` };
  const policy = await withLimit({ match: [{ header: { A: patterns } }, { path: patterns }] });
  expect(
    chargesOf(policy, [`/${'a'.repeat(8000)}`, { headers: ['a', 'a'.repeat(60_000)] }]),
  ).toEqual([]);
});

test('the index of many limits finds those that trying each would', async () => {
  const paths = [
    '/a',
    '/a/*',
    '/a/b',
    '/a/:id/c',
    '/b.json',
    '/*.php',
    '/b/a/*',
    '*',
    { like: '/a*' },
  ];
  const policy = await load({
    limits: Object.fromEntries(paths.map((path, i) => [`l${i}`, { rate: '1/s', match: { path } }])),
  });
  const unit = fc.constantFrom('/', '/a', '/B', '/c', '/..', '%2f', '.json', '.php', ';x');
  const agrees = (path) => {
    const { charges, request } = policy.evaluate(sentRequest(`/${path}`));
    const expected = policy.rules.filter(({ match }) => matchAny(match, request).length > 0);
    expect(charges.map(({ limit }) => limit.name)).toEqual(expected.map(({ limit }) => limit.name));
  };
  fc.assert(fc.property(fc.string({ unit, maxLength: 5 }), agrees), { seed: 1, numRuns: 2000 });
});

test('a request pays the first cost that matches, and the most where it can be read as several', async () => {
  const costs = [
    { match: { path: '/export' }, cost: 50 },
    { match: { method: 'GET' }, cost: 1 },
  ];
  const policy = await withLimit({ cost: 5, costs });
  const requests = ['/export', '/a', ['/a', { method: 'POST' }], '/a/../EXPORT', '/a?_method=PUT'];
  expect(requests.map((request) => chargesOf(policy, request)[0].cost)).toEqual([50, 1, 5, 50, 5]);
});

test('by: path has one bucket for all the spellings of a path', async () => {
  const policy = await withLimit({ by: 'path' });
  for (const path of ['/a/b?x', '/A//b/', '/%61/b', '/a/x/../b'])
    expect(chargesOf(policy, path)[0].key).toBe('=/a/b');
  expect(chargesOf(policy, `/${'x'.repeat(5000)}`)[0].key).toHaveLength(23);
});

test('by: path gives no new bucket for a suffix that the match ignores', async () => {
  const policy = await withLimit({ by: 'path', match: { path: '/p' } });
  expect(chargesOf(policy, '/p.x0').map(({ key }) => key)).toContain('=/p');
});

describe('who is calling', () => {
  test('is read from each place in apiKeyIn, and from no other', async () => {
    const policy = await load({ apiKeyIn: ['header:apikey', 'query:api_key', 'basic'] });
    const callerOf = (request) => {
      const evaluation = policy.evaluate(sentRequest(...[request].flat()));
      return evaluation.fault ?? evaluation.request.identity?.consumer;
    };
    const basic = (text) => sending('authorization', `Basic ${text}`);
    for (const request of [
      sending('ApiKey', 'ann-key'),
      '/?api_key=ann%2Dkey',
      basic(btoa('ann-key:')),
    ])
      expect(callerOf(request)).toBe('ann');
    for (const request of [
      ANN,
      sending('authorization', 'Bearer ann-key'),
      basic(btoa('x:ann-key')),
    ])
      expect(callerOf(request)).toBeUndefined();
    for (const request of [
      '/?api_key=a&api_key=ann-key',
      ['/?api_key=bob-key', { headers: ['apikey', 'ann-key'] }],
      basic(`!${btoa('ann-key:')}`),
    ]) {
      expect(callerOf(request)).toBe('AMBIGUOUS_CREDENTIALS');
    }
  });

  test('has the address in addressHeader only behind a trusted proxy', async () => {
    const policy = await load({ addressHeader: 'CF-Connecting-IP', trustedProxies: '10.0.0.0/8' });
    const keyOf = (ip, ...headers) => chargesOf(policy, ['/', { ip, headers }])[0].key;
    expect(
      keyOf('10.0.0.1', 'cf-connecting-ip', '1.1.1.1', 'CF-Connecting-IP', '203.0.113.9:4711'),
    ).toBe('203.0.113.9');
    expect(keyOf('192.0.2.1', 'cf-connecting-ip', '203.0.113.9')).toBe('192.0.2.1');
    expect(keyOf('10.0.0.1', 'cf-connecting-ip', 'nonsense')).toBe('10.0.0.1');
  });

  test('may be shown by a token that a PEM key verifies, and not by one signed with that text', async () => {
    const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    const pem = publicKey.export({ type: 'spki', format: 'pem' });
    const policy = await load({
      jwt: { publicKey: join(tempFolder({ key: pem }), 'key'), tenantClaim: 't' },
    });
    const tenantWith = async (alg, key) => {
      const token = await new SignJWT({ t: 'x' }).setProtectedHeader({ alg }).sign(key);
      return (await policy.evaluate(sentRequest(...sending('authorization', `Bearer ${token}`))))
        .request.identity?.tenant;
    };
    expect([
      await tenantWith('ES256', privateKey),
      await tenantWith('HS256', Buffer.from(pem)),
    ]).toEqual(['x', undefined]);
  });
});
