import { describe, expect, test } from 'vitest';
import { policyFromFlags } from '../../src/config/load.ts';
import { clientAddress, parseAddress, parseRange } from '../../src/http/address.ts';
import { sentRequest } from '../support/requests.js';

/** The key that a request gets under one limit, or undefined if the limit does not apply. */
function keyUnder(limit, settings) {
  const limits = { only: { rate: '1/s', ...limit } };
  const policy = policyFromFlags({ upstream: 'http://up', limits, ...settings });
  return (...request) => policy.evaluate(sentRequest(...request)).charges[0]?.key;
}

describe('a limit', () => {
  const login = keyUnder({ by: 'endpoint', match: { path: '/api/login' } });

  test.each([
    '/api/login',
    '/API/LOGIN',
    '/api/login/',
    '/api/login?next=/x',
    '/api/login#x',
    '//api///login',
    '/api/%6Cogin',
    '/api%2Flogin',
    '/api/./login',
    '/api/x/../login',
    '/api/x/%2e%2E/login',
    '/../api/login',
    '/api/x//../login',
    '/api//../login',
    '/api/x%2F..%2Flogin',
    '/api/a%2Fb/../login',
    '/api\\login',
    '/api%5Clogin',
    '/api/x%5cy/..\\login',
    '/api;v=1/login;jsessionid=1',
    '/api/x/..;/login',
    '//other.host/api/login',
  ])('on /api/login matches %s', (target) => expect(login(target)).toBe('GET /api/login'));

  test.each([
    '/',
    '/api',
    '/api/logins',
    '/api/login/x',
    '/x/api/login',
    '/?/api/login',
    '/api/%zz',
    '/api/%ff',
  ])('on /api/login leaves %s alone', (target) => expect(login(target)).toBeUndefined());

  test('takes :name for one segment and * for any rest', () => {
    const key = keyUnder({ by: 'endpoint', match: { path: ['/users/:id', '/search/*'] } });
    const targets = ['/users/7', '/users/a%2Fb', '/users/..', '/users', '/users/7/x'];
    expect(targets.map((target) => key(target) !== undefined)).toEqual([
      true,
      true,
      true,
      false,
      false,
    ]);
    for (const target of ['/search', '/search/a/b', '/search/../x']) {
      expect(key(target)).toBe('GET /search/*');
    }
    expect(key('/searching')).toBeUndefined();
  });

  test('matches a non-ASCII path, escaped or raw', () => {
    const key = keyUnder({ match: { path: '/café' } });
    expect(key('/CAF%C3%89')).toBeDefined();
    expect(key(Buffer.from('/café').toString('latin1'))).toBeDefined();
  });

  test('charges a path that reads two ways to both endpoints', () => {
    const limits = { only: { rate: '1/s', by: 'endpoint', match: { path: ['/a/*', '/b/*'] } } };
    const policy = policyFromFlags({ upstream: 'http://up', limits });
    const { charges } = policy.evaluate(sentRequest('/a/../b/1'));
    expect(charges.map(({ key }) => key)).toEqual(['GET /b/*', 'GET /a/*']);
  });

  test('counts HEAD as GET', () => {
    const key = keyUnder({ by: 'endpoint', match: { method: ['get', 'Put'], path: '/a' } });
    const keys = ['GET', 'HEAD', 'PUT', 'POST'].map((method) => key('/a', { method }));
    expect(keys).toEqual(['GET /a', 'GET /a', 'PUT /a', undefined]);
  });

  test('matches a host in any spelling', () => {
    const key = keyUnder({ by: 'host', match: { host: ['Api.Test', '*.example.com'] } });
    const hosts = ['API.test:8443', 'api.test.', 'a.b.example.com', 'example.com', 'xapi.test'];
    expect(hosts.map((host) => key('/', { host }))).toEqual([
      '=api.test',
      '=api.test',
      '=a.b.example.com',
      undefined,
      undefined,
    ]);
  });

  test.each([['X-Plan: free'], [{ 'X-Plan': ['trial', 'free'] }], [['x-other', 'x-plan=free']]])(
    'matches the header %j',
    (header) => {
      const key = keyUnder({ match: { header } });
      expect(key('/', { headers: ['x-plan', 'pro', 'X-PLAN', 'a, FREE'] })).toBeDefined();
      expect(key('/', { headers: ['x-plan', 'pro'] })).toBeUndefined();
      expect(key('/')).toBeUndefined();
    },
  );
});

describe('an exemption', () => {
  const exempt = [
    { path: ['/healthz', '/static/*'] },
    { ip: '10.1.0.0/16' },
    { header: { 'x-pass': 'Secret' } },
  ];
  const key = keyUnder({}, { exempt });

  test.each(['/healthz', '/healthz?full', '/static', '/static/Logo.png'])('covers %s', (target) => {
    expect(key(target)).toBeUndefined();
  });

  test.each([
    '/HEALTHZ',
    '/healthz/',
    '//healthz',
    '/%68ealthz',
    '/x/../healthz',
    '/static/../login',
    '/static/%2e%2e/login',
    '/static/..;/login',
    '/static/..\\login',
  ])('does not cover %s', (target) => expect(key(target)).toBe('192.0.2.1'));

  test('covers a range, and a header only to the letter', () => {
    expect(key('/', { ip: '::ffff:10.1.2.3' })).toBeUndefined();
    expect(key('/', { ip: '10.2.0.1' })).toBeDefined();
    expect(key('/', { headers: ['X-Pass', 'Secret'] })).toBeUndefined();
    expect(key('/', { headers: ['X-Pass', 'secret'] })).toBeDefined();
  });
});

describe('a key', () => {
  test.each([
    ['header:X-Key', (value) => ['/', { headers: ['x-key', value] }]],
    ['query:key', (value) => [`/?a=1&%6Bey=${value}`]],
    ['cookie:key', (value) => ['/', { headers: ['Cookie', `a=1; key="${value}"`] }]],
  ])('by %s is a fingerprint, or else the address in a space of its own', (by, withValue) => {
    const key = keyUnder({ by });
    expect(key(...withValue('s3cret'))).toMatch(/^=[\w-]{22}$/);
    expect(key(...withValue('s3cret'))).not.toBe(key(...withValue('other')));
    expect([key('/'), key(...withValue(''))]).toEqual(['@192.0.2.1', '@192.0.2.1']);
    const clear = keyUnder({ by, fingerprint: false });
    expect(clear(...withValue('@192.0.2.1'))).toBe('=@192.0.2.1');
  });

  test('is not renewed by repeating its value, or by respelling a credential', () => {
    const byQuery = keyUnder({ by: 'query:k' });
    expect(byQuery('/?k=a&k=a')).toBe(byQuery('/?k=a'));
    const byToken = keyUnder({ by: 'header:Authorization' });
    const keys = ['Bearer x', 'bearer   x'].map((value) =>
      byToken('/', { headers: ['authorization', value] }),
    );
    expect(keys[0]).toBe(keys[1]);
  });

  test('by a path parameter is the same in any spelling', () => {
    const key = keyUnder({ by: 'param:userId', match: { path: ['/users/:userId', '/me'] } });
    expect(['/users/Al', '/users/%61l/', '/me'].map((path) => key(path))).toEqual([
      '=al',
      '=al',
      '@192.0.2.1',
    ]);
  });

  test.each([':', '|', '|=', '%7C'])('keeps parts apart that hold %s', (joint) => {
    const key = keyUnder({ by: ['header:a', 'header:b'], fingerprint: false });
    expect(key('/', { headers: ['a', `a${joint}b`, 'b', 'c'] })).not.toBe(
      key('/', { headers: ['a', 'a', 'b', `b${joint}c`] }),
    );
  });

  test.each([
    [undefined, '2001:DB8:0:1:a:b:c:d', '2001:db8:0:1::/64'],
    [52, '2001:db8:0:1fff::1', '2001:db8:0:1000::/52'],
    [128, '[2001:db8::1]:443', '2001:db8::1/128'],
    [undefined, 'fe80::1%eth0', 'fe80::/64'],
    [undefined, '::ffff:c000:201', '192.0.2.1'],
  ])('with ipv6Prefix %s groups %s as %s', (ipv6Prefix, ip, expected) => {
    expect(keyUnder({}, { ipv6Prefix })('/', { ip })).toBe(expected);
  });
});

const PROXIES = ['127.0.0.1', '::ffff:10.0.0.0/104'].map(parseRange);

test.each([
  [PROXIES, '192.0.2.1, 203.0.113.9, 10.0.0.5', '203.0.113.9'],
  [PROXIES, '10.0.0.6,10.0.0.5', '10.0.0.6'],
  [PROXIES, '192.0.2.1, unknown, 10.0.0.5', '10.0.0.5'],
  [PROXIES, '192.0.2.1, 0x7f.1', '127.0.0.1'],
  [PROXIES, '192.0.2.1, ,', '192.0.2.1'],
  [[], '192.0.2.1', '127.0.0.1'],
  [1, '192.0.2.1, 203.0.113.9', '203.0.113.9'],
  [2, '198.51.100.1, 192.0.2.1, 203.0.113.9', '192.0.2.1'],
  [3, '203.0.113.9', '203.0.113.9'],
])('the client behind trusted proxies, case %#', (trust, forwardedFor, client) => {
  expect(clientAddress(parseAddress('127.0.0.1'), forwardedFor, trust).text).toBe(client);
});
