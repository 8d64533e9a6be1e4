import { describe, expect, test } from 'vitest';
import { loadPolicy } from '../../src/config/load.ts';
import { consumer, hashOf } from '../support/callers.js';
import { policyFile } from '../support/files.js';
import { policyText } from '../support/gateway.js';
import { CLI, run, weirgate } from '../support/processes.js';
import { sentRequest } from '../support/requests.js';

const fileOf = (policy) => policyFile(policyText({ upstream: 'http://127.0.0.1:3000', ...policy }));

function charged(policy, ...headers) {
  return policy
    .evaluate(sentRequest('/', { headers }))
    .charges.map(({ limit, key }) => `${limit.name} ${key} ${limit.capacity}`);
}

const PLANS = {
  limits: {
    address: { rate: '1/s', plans: { Pro: 'unlimited' } },
    own: { rate: '2/s', by: 'consumer', plans: { pro: { rate: '20/s' } } },
    org: { rate: '3/s', by: 'tenant', plans: { pro: { rate: '30/s' } } },
  },
  consumers: {
    ...consumer('ci', { tenant: 'acme', plan: 'PRO' }),
    ...consumer('web', { tenant: 'acme', limits: { own: { burst: 99 } } }),
    ...consumer('staff', { limits: { own: 'unlimited' } }),
  },
};
const STRANGER = ['address 192.0.2.1 1', 'own @192.0.2.1 2', 'org @192.0.2.1 3'];

test.each([
  ['a plan', ['X-API-Key', 'key-ci'], ['own =ci 20', 'org =acme 30']],
  ['a Bearer key', ['Authorization', 'bearer  key-ci'], ['own =ci 20', 'org =acme 30']],
  [
    "its tenant's plan, and its own burst",
    ['x-api-key', 'key-web'],
    ['own =web 99', 'org =acme 30'],
  ],
  ['a lifted limit, and no tenant', ['x-api-key', 'key-staff'], [STRANGER[0], STRANGER[2]]],
  ['no key', [], STRANGER],
  ['an invented key', ['x-api-key', 'key-other'], STRANGER],
  ['the hash for a key', ['x-api-key', hashOf('key-ci')], STRANGER],
])('a caller with %s', async (_, headers, expected) => {
  expect(charged(await loadPolicy(fileOf(PLANS)), ...headers)).toEqual(expected);
});

test('consumers as people type them give the same result', async () => {
  const hex = hashOf('key-ci').slice(7).toUpperCase();
  const file = policyFile(`upstream: http://127.0.0.1:3000
limits: { own: { rate: 2/s, by: [Consumer, Tenant], plans: { PRO: { rate: 20 per second } } } }
consumers:
  ci: { keys: [SHA256: ${hex}], tenant: 007, plan: Pro }`);
  expect(charged(await loadPolicy(file), 'x-api-key', 'key-ci')).toEqual(['own =ci|=007 20']);
});

describe('a policy is refused, with the mend,', () => {
  const byTenant = (more) => ({ limits: { a: { rate: '5/day', by: 'tenant', ...more } } });
  const forwarded = (a) => ({ upstream: undefined, forwardAuth: 'caddy', limits: { a } });
  test.each([
    [{ consumers: { a: { keys: ['wg_secret'] } } }, /keys\[0\]: must be sha256:.*weirgate key$/],
    [{ consumers: { ...consumer('a'), b: consumer('a').a } }, /b.keys\[0\]: is also a key of a/],
    [
      {
        consumers: {
          ...consumer('a', { tenant: 't', plan: 'x' }),
          ...consumer('b', { tenant: 't', plan: 'y' }),
        },
      },
      /b.plan: differs from x.*a tenant has one plan/,
    ],
    [{ consumers: consumer('a', { limits: { clinet: 'unlimited' } }) }, /did you mean "client"/],
    [{ consumers: consumer('a', { limits: { client: { burst: 1 } } }) }, /is not by consumer/],
    [
      { ...byTenant({ plans: { pro: { burst: 9 } } }), consumers: consumer('a', { plan: 'pro' }) },
      /a.plan: .*give this consumer a tenant/,
    ],
    [byTenant({ plans: { pro: { algorithm: 'sliding-log' } } }), /pro.algorithm: unknown key/],
    [byTenant({ algorithm: 'fixed-window', plans: { pro: { rate: '9/h' } } }), /another period/],
    [byTenant({ plans: { pro: { rate: '9' } } }), /plans.pro.rate: "9" has no period/],
    [byTenant({ plans: { pro: '9/s' } }), /must be unlimited, or a map/],
    [
      byTenant({ by: 'ip', plans: { pro: { rate: '9/s' } } }),
      /plans.pro: a plan with its own rate needs by: tenant, consumer or jwt:CLAIM/,
    ],
    [byTenant({ rate: '9/month' }), /set algorithm: fixed-window, or count days/],
    ...[
      { rate: '9/month', overage: 5 },
      { rate: '9/month', notifyAt: '80%' },
      { rate: '9/month', plans: { pro: { overage: 'unlimited' } } },
      { plans: { pro: { rate: '9/month', overage: 5 } } },
    ].map((limit) => [byTenant(limit), /varies in length: set algorithm: fixed-window$/m]),
    [byTenant({ by: 'jwt:sub' }), /needs the setting jwt/],
    [byTenant({ settle: 'X-Cost' }), /not of the form header:NAME/],
    [byTenant({ refundOn: ['2xx', 'fine'] }), /refundOn: "fine" is not a status/],
    [byTenant({ max: 3 }), /max: needs algorithm: concurrency/],
    [byTenant({ algorithm: 'concurrency' }), /rate: has no meaning/],
    [{ limits: { a: { algorithm: 'concurrency' } } }, /max: is required/],
    [{ limits: { a: { algorithm: 'concurrency', max: 1, cost: 2 } } }, /cost: has no meaning/],
    [{ limits: { a: { algorithm: 'concurrency', max: 1, sync: 'leased' } } }, /cannot serve/],
    [forwarded({ algorithm: 'concurrency', max: 1 }), /algorithm: needs the response/],
    [forwarded({ rate: '1/s', settle: 'header:a' }), /settle: needs the response/],
    [forwarded({ rate: '1/s', refundOn: 200 }), /refundOn: needs the response/],
    [{ consumers: consumer('a', { wg_secret_that_has_strayed_here: null }) }, /a.…: unknown key/],
    [{ jwt: {} }, /needs one of secret, jwks and publicKey/],
    [{ jwt: { secret: '-----BEGIN PUBLIC KEY-----' } }, /no shared secret/],
    [{ jwt: { secret: 'wg_secret'.padEnd(31, 'x') } }, /jwt.secret: must have at least 32 bytes/],
    [{ public: [{}] }, /would make every request public/],
    [{ unknownCallers: 'refuse' }, /would refuse every caller/],
  ])('for %j', async (policy, message) => {
    const loading = loadPolicy(fileOf(policy));
    await expect(loading).rejects.toThrow(message);
    await expect(loading).rejects.not.toThrow('wg_secret');
  });
});

test('check notes what can pass in a period, except of a monthly or yearly quota', async () => {
  const quotas = ['day', 'month', 'year'].map((unit) => [
    unit,
    { rate: `9/${unit}`, algorithm: 'fixed-window' },
  ]);
  const { stdout } = await weirgate(['check', fileOf({ limits: Object.fromEntries(quotas) })]);
  expect(stdout.split('\n')).toEqual([
    expect.stringMatching(
      /: note: limits.day: .* up to 18 can pass .* normal for a fixed-window.$/,
    ),
    expect.stringContaining('is valid'),
  ]);
});

test('check names a plan that no limit has', async () => {
  const { stderr } = await weirgate([
    'check',
    fileOf({ consumers: consumer('a', { plan: 'prro' }) }),
  ]);
  expect(stderr).toMatch(/no limit names the plan prro/);
});

test.each([
  [{ public: { path: '/login' } }, /public has no effect/],
  [{ unknownCallers: 'refuse', consumers: consumer('a'), limits: {} }, /guesses keys/],
  [
    { limits: { spend: { rate: '$5/day', settle: 'header:x-cost' } } },
    /each address gets this whole budget/,
  ],
])('check remarks on %j', async (policy, remark) => {
  expect((await weirgate(['check', fileOf(policy)])).stderr).toMatch(remark);
});

test('the key command makes a key and its hash, or hashes given keys', async () => {
  const [, key, hash] = /key: +(\S{40,})\nhash: (\S+)/.exec((await weirgate(['key'])).stdout);
  expect(hash).toBe(hashOf(key));
  const script = `printf 'one\\r\\n\\r\\n two\\n' | "${process.execPath}" "${CLI}" key --stdin`;
  expect((await run('sh', ['-c', script])).stdout).toBe(`${hashOf('one')}\n${hashOf('two')}`);
});

describe('explain', () => {
  const explain = (...args) => {
    const login = { rate: '5/min', by: 'header:x-user', match: { method: 'POST', path: '/login' } };
    const settings = { trustedProxies: '10.0.0.0/8', exempt: { path: '/healthz' } };
    const file = fileOf({ ...PLANS, ...settings, limits: { ...PLANS.limits, login } });
    return weirgate(['explain', file, ...args]);
  };

  test('says which limits apply, with which keys, and why', async () => {
    const headers = ['-H', 'X-API-Key: key-ci', '-H', 'X-Forwarded-For: 203.0.113.9'];
    const url = 'https://api.test/LOGIN/';
    const { stdout } = await explain('post', url, ...headers, '--address', '10.0.0.1');
    expect(stdout).toMatch(/^Client: 203.0.113.9 /);
    expect(stdout).toContain('Caller: consumer ci, tenant acme, plan pro');
    expect(stdout).toContain('address: is lifted for the plan pro');
    expect(stdout).toContain('numbers: 30/s, token-bucket, for the plan pro\n  key: =acme');
    expect(stdout).toContain('login: applies, as its method is POST, and its path is /login');
    expect(stdout).toMatch(/key: @203.0.113.9\n.*x-user: it is missing/);
    expect(stdout).not.toContain('key-ci');
  });

  test('states the most that can pass in a period, as check does', async () => {
    const file = fileOf({ limits: { hourly: { rate: '1000/h' } } });
    for (const args of [
      ['check', file],
      ['explain', file, '/'],
    ]) {
      expect((await weirgate(args)).stdout).toContain('up to 1999 can pass in one period');
    }
  });

  test('knows of public pages, guessed keys and values given twice', async () => {
    const file = fileOf({
      unknownCallers: 'refuse',
      consumers: consumer('ci'),
      public: { path: '/login' },
      limits: { address: { rate: '5/min' }, item: { rate: '5/min', by: 'query:k' } },
    });
    const said = async (...args) => (await weirgate(['explain', file, ...args])).stdout;
    const [guess, login] = [await said('/'), await said('/login?k=a&k=b')];
    expect(guess).toMatch(/only limits by ip are charged.\n\naddress: applies/);
    expect(guess).not.toContain('item');
    expect(login).toContain('It needs no key: public[0]');
    expect(login).toContain('by query:k: it can be read in 2 ways');
    expect(await said('/login', '-H', 'Authorization: Bearer key-ci x')).toContain(
      'so it gets a 400',
    );
  });

  test('says why none does', async () => {
    expect((await explain('/login')).stdout).toContain('does not match, as its method is not POST');
    expect((await explain('/healthz')).stdout).toContain('exempt[0] matches its path');
    expect(await explain('login')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/slash/),
    });
  });
});
