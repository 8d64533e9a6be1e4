import { describe, expect, test } from 'vitest';
import { holder, KEY_AUTH, kong, limiter, route, served, service } from './kong-files.js';
import { imported } from './support.js';

test("a usual file comes out short, with a consumer's numbers beside its keys", async () => {
  const { policy, text, losses, notes } = await kong({
    services: [service([route('api', { strip_path: true })], { url: 'http://pool/v1' })],
    upstreams: [
      { name: 'pool', targets: [{ target: 'a:1' }, { target: 'b' }, { target: 'c:1', weight: 0 }] },
    ],
    plugins: [KEY_AUTH, limiter({ minute: 60, hour: 1000 })],
    consumers: [holder('ann', { plugins: [limiter({ minute: 600 })] })],
  });
  expect(losses).toEqual([]);
  expect(notes).toEqual([expect.stringContaining('X-Weirgate-Consumer')]);
  expect(text).not.toContain('secret');
  const counted = { algorithm: 'fixed-window', by: 'consumer' };
  expect(policy).toEqual({
    routes: [
      {
        match: { path: '/api/*' },
        exact: true,
        stripPrefix: '/api',
        upstream: ['http://a:1/v1', 'http://b:8000/v1'],
      },
    ],
    apiKeyIn: ['header:apikey', 'query:apikey'],
    unknownCallers: 'refuse',
    ipv6Prefix: 128,
    limits: {
      'closed-forged-consumer': expect.objectContaining({ rate: '0/s' }),
      'default-minute': { rate: '60/min', ...counted },
      'default-hour': { rate: '1000/h', ...counted },
    },
    consumers: {
      ann: {
        keys: expect.stringMatching(/^sha256:[\da-f]{64}$/),
        limits: { 'default-minute': { rate: '600/min' }, 'default-hour': 'unlimited' },
      },
    },
  });
});

describe('only the most specific instance runs', () => {
  const [a, app, ann] = [{ route: 'a' }, { service: 'app' }, { consumer: 'ann' }];
  const order = [
    { ...a, ...app, ...ann },
    { ...a, ...ann },
    { ...app, ...ann },
    { ...a, ...app },
    ann,
    a,
    app,
    {},
  ];
  test.each(order.map((attachment, i) => [Object.keys(attachment).join() || 'global', i]))(
    '%s',
    async (_, first) => {
      const instances = order
        .map((attachment, i) => limiter({ hour: 9 - i }, attachment))
        .slice(first);
      const { passed, losses } = await served([route('a'), route('b')], {
        plugins: [KEY_AUTH, ...instances],
        consumers: [holder('ann'), holder('bob')],
      });
      expect(losses).toEqual([]);
      expect(await passed('/a/', 'ann')).toBe(9 - first);
      expect(await passed('/a/', 'bob')).toBe(9 - [3, 5, 6, 7].find((i) => i >= first));
    },
  );
});

test('the two plugins both apply, and a global one has one count for all routes', async () => {
  const advanced = { name: 'rate-limiting-advanced', config: { limit: [2], window_size: [30] } };
  const { passed, policy } = await served([route('a', { plugins: [advanced] }), route('b')], {
    plugins: [limiter({ hour: 5 })],
  });
  expect(policy.limits.a).toMatchObject({ rate: '2/30s', algorithm: 'sliding-window' });
  expect([await passed('/a/'), await passed('/b/')]).toEqual([2, 3]);
});

test('routes go by their number of conditions, then regexes, then length', async () => {
  const limited = (name, hour, rest) => route(name, { plugins: [limiter({ hour })], ...rest });
  const { passed } = await served([
    limited('a', 1),
    limited('a/long', 2),
    limited('numbered', 3, { paths: ['~/a/long/\\d+$'] }),
    limited('got', 4, { paths: ['/a/long/9'], methods: ['GET'] }),
  ]);
  const counts = [];
  for (const path of ['/a/long/9', '/a/long/1', '/a/long/x', '/a/x'])
    counts.push(await passed(path));
  expect(counts).toEqual([4, 3, 2, 1]);
});

test('a key counts only on the routes that read keys', async () => {
  const { passed, status, policy } = await served(
    [route('closed', { plugins: [KEY_AUTH] }), route('open')],
    {
      plugins: [limiter({ hour: 3 })],
      consumers: [holder('ann')],
    },
  );
  expect(policy.public).toEqual({ path: { regex: '^/open/' } });
  expect(await status('/closed/')).toBe(401);
  expect([
    await passed('/open/'),
    await passed('/open/', 'ann'),
    await passed('/closed/', 'ann'),
  ]).toEqual([3, 0, 3]);
});

test('a closed route within an open one stays closed', async () => {
  const { status } = await served(
    [route('closed', { plugins: [KEY_AUTH] }), route('all', { paths: ['/'] })],
    {
      plugins: [limiter({ hour: 9 })],
      consumers: [holder('ann')],
    },
  );
  expect([
    await status('/closed/'),
    await status('/CLOSED/x'),
    await status('/closed/', 'ann'),
    await status('/x'),
  ]).toEqual([401, 401, 200, 200]);
});

test('callers without a key share the anonymous consumer', async () => {
  const { passed, policy } = await served([route('a')], {
    plugins: [{ ...KEY_AUTH, config: { anonymous: 'guest' } }, limiter({ hour: 5 })],
    consumers: [holder('ann'), { username: 'guest', plugins: [limiter({ hour: 2 })] }],
  });
  expect(policy.limits.guest).toMatchObject({ by: 'global', match: { caller: 'anonymous' } });
  expect([await passed('/a/'), await passed('/a/', 'ann')]).toEqual([2, 5]);
});

test("a group's instance applies to its members", async () => {
  const { passed } = await served([route('a')], {
    plugins: [KEY_AUTH, limiter({ hour: 2 })],
    consumer_groups: [{ name: 'gold', plugins: [limiter({ day: 7 })] }],
    consumers: [holder('ann', { groups: [{ name: 'gold' }] }), holder('bob')],
  });
  expect([await passed('/a/', 'ann'), await passed('/a/', 'bob')]).toEqual([7, 2]);
});

test.each([
  [{ limit_by: 'ip' }, [{}]],
  [{ limit_by: 'service' }, [{ by: 'global' }]],
  [{ limit_by: 'header', header_name: 'X-Team' }, [{ by: 'header:X-Team' }]],
  [
    { limit_by: 'path', path: '/a/x' },
    [{ by: 'global', match: { path: '/a/x' } }, { except: { path: '/a/x' } }],
  ],
])('%j', async (config, expected) => {
  const { policy } = await kong({
    services: [service([route('a')])],
    plugins: [limiter({ month: 5, ...config })],
  });
  expect(Object.values(policy.limits)).toEqual(
    expected.map((rest) => ({ rate: '5/month', algorithm: 'fixed-window', ...rest })),
  );
});

test('Redis, the refusal and hidden headers carry over, and the password does not', async () => {
  const redis = { host: 'cache', database: 2, password: 'hunter2' };
  const config = { second: 5, policy: 'redis', redis, sync_rate: 0.5, fault_tolerant: false };
  const answer = { error_code: 403, error_message: 'No', hide_client_headers: true };
  const { policy, text } = await kong({ plugins: [limiter({ ...config, ...answer })] });
  expect(text).not.toContain('hunter2');
  expect(policy).toMatchObject({
    store: { url: expect.stringContaining('redis://cache:6379/2'), onFailure: 'deny' },
    headers: 'none',
    refusal: { status: 403, body: { message: 'No' } },
    limits: { default: { sync: 'periodic', syncInterval: '500ms' } },
  });
});

test('an advanced instance that never syncs needs no store', async () => {
  const config = { limit: [1], window_size: [1], strategy: 'redis', sync_rate: -1 };
  const { policy } = await kong({ plugins: [{ name: 'rate-limiting-advanced', config }] });
  expect(policy.store).toBeUndefined();
});

test('JSON is read, and before format 3 a regex has no mark', async () => {
  const routes = [
    route('a', {
      paths: ['/a/\\d+'],
      plugins: [limiter({ day: 1 }), limiter({ day: 2 }, { enabled: false })],
    }),
  ];
  const { policy } = await imported(
    'kong',
    JSON.stringify({ _format_version: '2.1', services: [service(routes)] }, null, '\t'),
  );
  expect(policy.limits).toEqual({
    a: { rate: '1/day', algorithm: 'fixed-window', match: { path: { regex: '^/a/\\d+' } } },
  });
});

test.each([
  [
    'response-ratelimiting is left out',
    { plugins: [limiter({ day: 1 }), { name: 'response-ratelimiting' }] },
  ],
  ['oauth2 is not imported', { plugins: [limiter({ day: 1 }), { name: 'oauth2' }] }],
  [
    'may set x-team',
    {
      plugins: [
        limiter({ day: 1, limit_by: 'header', header_name: 'X-Team' }),
        {
          name: 'pre-function',
          config: { access: ['kong.service.request.set_header("x-team", 1)'] },
        },
      ],
    },
  ],
  ['is an expression', { routes: [{ name: 'e', expression: 'http.path == "/"' }] }],
  [
    'a key of ann is not in the file',
    { consumers: [holder('ann', { keyauth_credentials: [{ key: '{vault://env/k}' }] })] },
  ],
  [
    'counts each key apart',
    {
      plugins: [KEY_AUTH, limiter({ day: 1, limit_by: 'credential' })],
      consumers: [holder('ann', { keyauth_credentials: [{ key: 'a' }, { key: 'b' }] })],
    },
  ],
])('reports that %s', async (loss, file) => {
  const { losses } = await kong({
    services: [service([route('a')])],
    plugins: [limiter({ day: 1 })],
    ...file,
  });
  expect(losses).toContainEqual(expect.stringMatching(new RegExp(`^kong:\\d+: .*${loss}`)));
});

test.each([
  [
    'plugins:\n- name: rate-limiting\n  config:\n    minutes: 5',
    ':4: minutes: unknown key: did you mean "minute"?',
  ],
  ['plugins:\n- name: rate-limiting\n  config: { minute: many }', ':3: minute must be a number'],
  ['plugins:\n- name: rate-limiting', ':2: rate-limiting needs one of'],
  ['plugins:\n- name: cors\n  route: gone', ':3: this file has no route gone'],
  ['services: 5', ':1: services must be a list'],
  ['services:\n\t- name: a', ':2: indent with spaces'],
  ['kind: KongPlugin', 'not a declarative Kong file'],
  [`services: ${'['.repeat(40)}${']'.repeat(40)}`, 'nested more than 32'],
])('refuses %j', async (text, message) => {
  await expect(imported('kong', text)).rejects.toThrow(message);
});

test.each(['*hunter2', '|hunter2', '>hunter2', '!hunter2!x a', '"hunter2', '{hunter2', '@hunter2'])(
  'no error repeats the key %s',
  async (key) => {
    const text = `services: []\nconsumers:\n- username: a\n  keyauth_credentials:\n  - key: ${key}\n`;
    const error = await imported('kong', text).catch((thrown) => thrown);
    expect(error.message).toMatch(/kong:\d/);
    expect(error.message).not.toContain('hunter2');
  },
);
