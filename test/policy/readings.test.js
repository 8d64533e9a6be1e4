import { SignJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import { policyFromFlags } from '../../src/config/load.ts';
import { createLimiter } from '../../src/index.ts';
import { publicEntryOf } from '../../src/policy/evaluation.ts';
import { consumer } from '../support/callers.js';
import { limitOf } from '../support/limits.js';
import { sentRequest } from '../support/requests.js';

const policyOf = (settings) => policyFromFlags({ upstream: 'http://up', limits: {}, ...settings });

/** `line` is a target, with a method before it unless that is GET. */
function requestOf(line, ...headers) {
  const [target, method = 'GET'] = line.split(' ').reverse();
  return sentRequest(target, { method, headers });
}

function keysUnder(limit, ...request) {
  const policy = policyOf({ limits: { only: { rate: '1/s', fingerprint: false, ...limit } } });
  return policy.evaluate(requestOf(...request)).charges.map(({ key }) => key);
}

const ADDRESS = '@192.0.2.1';

describe('each value that an upstream may read is charged', () => {
  test.each([
    ['k=a', ['=a']],
    ['k=a,b', ['=a,b']],
    ['k=a&k=b&k=a', ['=a', '=b']],
    ['k=a&k=', ['=a', ADDRESS]],
    ['k[]=a', ['=a', ADDRESS]],
    ['k=b&k%5B0%5D=a', ['=b', '=a']],
    ['k=b&[k]=a', ['=b', '=a']],
    ['k=b&K=a', ['=b', '=a']],
    ['x=1;k=a', [ADDRESS, '=a']],
    ['k=a;x', ['=a;x', '=a']],
    ['k=b#&k=a', ['=b', '=b#', '=a']],
    ['kk=a&k[x]=b', [ADDRESS]],
  ])('in the query %s', (query, keys) => {
    expect(keysUnder({ by: 'query:k' }, `/?${query}`)).toEqual(keys);
  });

  test.each([
    ['header:X-T', ['X-T', 'a', 'x-t', 'b'], ['=a', '=b']],
    ['header:X-T', ['X-T', 'b', 'X_T', 'a'], ['=b', '=a']],
    ['header:X-T', ['X.T', 'a'], ['=a', ADDRESS]],
    ['header:X-T', ['X-T', 'a', 'Connection', 'close, X-T'], ['=a', ADDRESS]],
    ['header:User-Agent', ['User-Agent', 'A (b, c)'], ['=A (b, c)']],
    ['header:X-API-Key', ['X-API-Key', '"a", b'], ['="a", b', '=a', '=b']],
    [
      'header:Authorization',
      ['Authorization', 'Bearer a x'],
      ['=bearer a x', '=bearer a', '=bearer x'],
    ],
    ['header:Authorization', ['Authorization', 'Bearer a=='], ['=bearer a==']],
    ['header:Authorization', ['Authorization', 'Digest a=1, b=2'], ['=digest a=1, b=2']],
    ['cookie:sid', ['Cookie', 'sid=a; sid=b', 'Cookie', 'sid="c"'], ['=a', '=b', '=c']],
    ['cookie:sid', ['Cookie', 'sid=b; %73ID=a'], ['=b', '=a']],
    ['host', ['X-Forwarded-Host', 'B.test:80'], ['=api.test', '=b.test']],
  ])('by %s, in %j', (by, headers, keys) => {
    expect(keysUnder({ by }, '/', ...headers)).toEqual(keys);
  });

  test('in each combination', () => {
    const keys = keysUnder({ by: ['query:a', 'query:b'] }, '/?a=1&a=2&b=3&b=4');
    expect(keys).toEqual(['=1|=3', '=1|=4', '=2|=3', '=2|=4']);
  });
});

describe('a format suffix', () => {
  test.each([
    ['/login.json', ['GET /login']],
    ['/LOGIN%2Eanything/', ['GET /login']],
    ['/login.a.b', ['GET /login']],
    ['/search.xml', ['GET /search/*']],
    ['/v1.0.json', ['GET /v1.0']],
    ['/login.csv', ['GET /login.csv']],
    ['/users/me.json', ['GET /users/%3Aid', 'GET /users/me']],
    ['/loginx.json', []],
    ['/login.json/x', []],
  ])('as in %s is charged to %j', (target, keys) => {
    const path = ['/login', '/login.csv', '/search/*', '/v1.0', '/users/me', '/users/:id'];
    expect(keysUnder({ by: 'endpoint', match: { path } }, target)).toEqual(keys);
  });

  test.each([
    ['7.json', ['=7.json', '=7']],
    ['7.odd', ['=7.odd', '=7']],
    ['ann.lee.xml', ['=ann.lee.xml', '=ann.lee']],
    ['ann.lee', ['=ann.lee']],
    ['10.0.0.1', ['=10.0.0.1']],
    ['1.2', ['=1.2']],
  ])('after the parameter in %s gives %j', (id, keys) => {
    expect(keysUnder({ by: 'param:id', match: { path: '/u/:id' } }, `/u/${id}`)).toEqual(keys);
  });
});

test.each([
  ['POST /a', 'X-HTTP-Method-Override', 'delete'],
  ['POST /a', 'X_HTTP_Method', 'DELETE'],
  ['POST /a', 'X-Method-Override', 'DELETE, j/nk'],
  ['POST /a?%5Fmetho%64=DELETE'],
])('%s %s is limited as the method that it asks for', (...request) => {
  const limit = (match) => ({ by: 'endpoint', match: { path: '/a', ...match } });
  expect(keysUnder(limit({ method: 'DELETE' }), ...request)).toEqual(['DELETE /a']);
  expect(keysUnder(limit(), ...request)).toEqual(['POST /a', 'DELETE /a']);
});

test('a limit matches a forwarded host and a respelt header, and a route does not', () => {
  const match = { host: 'b.test', header: 'X-Debug' };
  const request = ['/', 'X-Forwarded-Host', 'b.test', 'X_Debug', '1'];
  expect(keysUnder({ match }, ...request)).toHaveLength(1);
  const policy = policyOf({ routes: [{ match, upstream: 'http://other' }] });
  expect(policy.evaluate(requestOf(...request)).destination.upstream.urls[0].host).toBe('up');
});

describe.each([
  ['exempt', (policy, sent) => policy.evaluate(sent).exemption],
  ['public', (policy, sent) => publicEntryOf(policy.evaluate(sent))],
])('%s', (setting, entryFor) => {
  const policy = policyOf({
    [setting]: [
      { method: 'POST', path: '/login', host: 'api.test' },
      { header: { 'X-Dry-Run': 'yes' } },
    ],
  });

  test.each([['POST /login?a=b'], ['/', 'X-Dry-Run', 'yes']])('covers %s %s', (...request) => {
    expect(entryFor(policy, requestOf(...request))).toBeDefined();
  });

  test.each([
    ['POST /login.json'],
    ['POST /LOGIN'],
    ['POST /x/../login'],
    ['POST /login?_method=DELETE'],
    ['POST /login', 'X-HTTP-Method-Override', 'PUT'],
    ['POST /login', 'X-Forwarded-Host', 'b.test'],
    ['/', 'X_Dry_Run', 'yes'],
    ['/', 'X-Dry-Run', 'yes', 'X_Dry_Run', 'no'],
    ['/', 'X-Dry-Run', 'yes', 'Connection', 'x-dry-run'],
  ])('does not cover %s %s %s %s', (...request) => {
    expect(entryFor(policy, requestOf(...request))).toBeUndefined();
  });
});

test.each([
  {},
  { burst: 3 },
  { algorithm: 'leaky-bucket', queue: 0 },
  { algorithm: 'fixed-window' },
  { algorithm: 'sliding-window' },
  { algorithm: 'sliding-log' },
])('the stated most in a period is what a greedy caller gets under %j', (more) => {
  const options = { rate: '10/s', ...more };
  const passedFrom = (start) => {
    let [now, passed] = [start, 0];
    const limiter = createLimiter({ ...options, clock: () => now });
    for (; now < start + 1000; now++) while (limiter.consume('k').allowed) passed++;
    return passed;
  };
  const most = Math.max(...[0, 500, 999].map((offset) => passedFrom(1e12 + offset)));
  const limit = limitOf(options);
  expect(most).toBe(limit.algorithm.mostInPeriod(limit));
});

describe('a path or a host that a header asks for', () => {
  const policy = policyOf({
    exempt: [{ path: '/healthz' }],
    limits: {
      login: { rate: '1/s', match: { path: '/login' } },
      admin: { rate: '1/s', match: { host: 'admin.test' } },
    },
  });

  test.each([
    [['/healthz', 'X-Original-URL', '/login?a'], ['login']],
    [['/', 'X_Rewrite_URL', 'https://api.test/Login/'], ['login']],
    [['/', 'Forwarded', 'for=192.0.2.9;Host="admin.test:443"'], ['admin']],
    [['/healthz', 'X-Original-URL', 'https://api.test/healthz'], []],
  ])('is limited too: %j', (request, names) => {
    const { charges } = policy.evaluate(requestOf(...request));
    expect(charges.map(({ limit }) => limit.name)).toEqual(names);
  });
});

test.each([
  ['Token K', 'Token K x'],
  ['Token K', 'token "K"'],
  ['Bearer K', 'BearerK'],
  ['Bearer K', 'xxxxxx K'],
  ['Bearer KEY', 'KBearer EY'],
  ['Bearer KEY', 'KBearer\tEY'],
  ['Bearer KEY', 'Bearer KBearerEY'],
  ['Bearer KEY', 'Bearer KBearer EBearer Y'],
])('by Authorization, the bucket of %j is also charged for %j', (plain, respelt) => {
  const keysOf = (value) => keysUnder({ by: 'header:Authorization' }, '/', 'Authorization', value);
  expect(keysOf(plain)).toHaveLength(1);
  expect(keysOf(respelt)).toContain(keysOf(plain)[0]);
});

test('by Authorization, a key that itself has "bearer" in it is still found', () => {
  const keys = keysUnder({ by: 'header:Authorization' }, '/', 'Authorization', 'flBearer agbearer');
  expect(keys).toContain('=bearer flagbearer');
});

test('by Authorization, callers share no bucket through the name of a parameter', () => {
  const digest = 'Digest username="ann", realm="api"';
  expect(keysUnder({ by: 'header:Authorization' }, '/', 'Authorization', digest)).toHaveLength(1);
});

describe('a caller who guesses keys', () => {
  const policy = policyOf({
    unknownCallers: 'refuse',
    consumers: consumer('ann'),
    limits: { address: { rate: '5/min' }, other: { rate: '5/min', by: 'query:k' } },
  });
  const outcomeOf = (...request) => {
    const { fault, charges } = policy.evaluate(requestOf(...request));
    return [fault, charges.map(({ limit }) => limit.name)];
  };

  test('pays for a guess that is turned away for another reason', () => {
    const target = `/?${Array.from({ length: 17 }, (_, i) => `k=${i}`).join('&')}`;
    expect(outcomeOf(target, 'X-API-Key', 'key-ann')).toEqual(['TOO_MANY_VALUES', ['address']]);
  });

  test.each(['X a b key-ann', 'Bearer a b key-ann', 'X a b c'])(
    'learns nothing from %j',
    (value) => {
      expect(outcomeOf('/', 'Authorization', value)).toEqual(['UNKNOWN_CALLER', ['address']]);
    },
  );
});

test.each(['HS256', 'HS384', 'HS512'])(
  'each other spelling of a token under %s is refused, and never taken for a stranger',
  async (alg) => {
    const secret = 's'.repeat(64);
    const policy = policyOf({ jwt: { secret } });
    const evaluate = (text, scheme = 'Bearer') =>
      policy.evaluate(requestOf('/', 'Authorization', `${scheme} ${text}`));
    const token = await new SignJWT({ sub: 'ann' })
      .setProtectedHeader({ alg })
      .setExpirationTime('1h')
      .sign(Buffer.from(secret));
    const signatureOf = (text) => Buffer.from(text.split('.')[2], 'base64url');
    const spellings = [...'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_']
      .flatMap((last) => [token + last, token.slice(0, -1) + last])
      .filter((text) => text !== token && signatureOf(text).equals(signatureOf(token)));
    expect((await evaluate(token)).request.identity.claims.sub).toBe('ann');
    const splitAt = token.lastIndexOf('.') + 9;
    const split = [' ', ','].map((mark) => token.slice(0, splitAt) + mark + token.slice(splitAt));
    const faults = [];
    for (const scheme of ['Bearer', 'Token'])
      for (const text of [...spellings, ...split])
        faults.push((await evaluate(text, scheme)).fault);
    for (const inner of ['Bearer', 'Bearer ', 'bearer\t'])
      faults.push((await evaluate(token.slice(0, 2) + inner + token.slice(2))).fault);
    expect(new Set(faults)).toEqual(new Set(['AMBIGUOUS_CREDENTIALS']));
  },
);

test("a valid token that has the scheme's name in it by chance is taken", async () => {
  const secret = 's'.repeat(32);
  // In base64, this subject has "bearER" in it.
  const token = await new SignJWT({ sub: 'a\u{776ac}DZ' })
    .setProtectedHeader({ alg: 'HS256' })
    .setExpirationTime('1h')
    .sign(Buffer.from(secret));
  expect(token).toMatch(/bearer/i);
  const sent = requestOf('/', 'Authorization', `Bearer ${token}`);
  expect((await policyOf({ jwt: { secret } }).evaluate(sent)).request.identity).toBeDefined();
});

test('a key that only starts as a token does is not taken for a respelt one', async () => {
  const policy = policyOf({ jwt: { secret: 's'.repeat(32) } });
  const request = requestOf('/', 'Authorization', 'Bearer ewallet-production.client7.k3J9x');
  expect((await policy.evaluate(request)).fault).toBeUndefined();
});

test('a signed token with more parts after it is refused, and an encrypted one is left alone', () => {
  const policy = policyOf({ jwt: { secret: 's'.repeat(32) } });
  const faultOf = (header) => {
    const token = `${Buffer.from(JSON.stringify(header)).toString('base64url')}.a.b.c.d`;
    return policy.evaluate(requestOf('/', 'Authorization', `Bearer ${token}`)).fault;
  };
  expect(faultOf({ alg: 'HS256', typ: 'JWT' })).toBe('AMBIGUOUS_CREDENTIALS');
  expect(faultOf({ alg: 'dir', enc: 'A256GCM' })).toBeUndefined();
});
