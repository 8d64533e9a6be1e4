// What Kong kept out, or may have, stays out, and what a policy cannot do is reported.

import { describe, expect, test } from 'vitest';
import { call, startUpstream, statusesOf } from '../../support/http.js';
import { holder, KEY_AUTH, kong, limiter, route, served, service } from './kong-files.js';
import { gatewayFor } from './support.js';

const LIMITED = { plugins: [limiter({ day: 100 })] };
const everything = route('all', { paths: ['/'] });
const guarded = (...plugins) => [route('a', { plugins }), everything];
const mentioning = (text) => expect.stringContaining(text);

describe('an access rule that a policy can say', () => {
  const consumers = [holder('ann', { acls: [{ group: 'staff' }] }), holder('bob')];

  test.each([
    ['allow', { ann: 200, bob: 403 }],
    ['deny', { ann: 403, bob: 200 }],
  ])('acl with %s', async (list, expected) => {
    const acl = { name: 'acl', config: { [list]: ['staff'] } };
    const { status, losses } = await served(guarded(acl), {
      plugins: [KEY_AUTH, ...LIMITED.plugins],
      consumers,
    });
    expect(losses).toEqual([]);
    expect({ ann: await status('/a/', 'ann'), bob: await status('/a/', 'bob') }).toEqual(expected);
    expect(await status('/a/')).toBe(401);
    expect(await status('/x', 'bob')).toBe(200);
  });

  test.each([
    [{ allow: ['127.0.0.0/8'] }, 200],
    [{ allow: ['10.0.0.0/8'] }, 403],
    [{ whitelist: ['10.0.0.0/8'] }, 403],
    [{ deny: ['10.0.0.0/8'] }, 200],
    [{ allow: ['127.0.0.0/8'], deny: ['127.0.0.1'], status: 404 }, 404],
  ])('ip-restriction with %j', async (config, expected) => {
    const { status, losses } = await served(guarded({ name: 'ip-restriction', config }), LIMITED);
    expect(losses).toEqual([]);
    expect(await status('/a/')).toBe(expected);
    expect(await status('/x')).toBe(200);
  });

  test('request-termination keeps its status, its message and its trigger', async () => {
    const config = { status_code: 410, message: 'Gone', trigger: 'stop' };
    const { status, gateway, losses } = await served(
      guarded({ name: 'request-termination', config }),
      LIMITED,
    );
    expect(losses).toEqual([]);
    const answer = await call(gateway, '/a/?stop=1');
    expect([answer.status, answer.json()]).toEqual([410, { message: 'Gone' }]);
    expect(await status('/a/')).toBe(200);
  });

  test('a caller cannot pose as a consumer to the upstream', async () => {
    const { gateway } = await served(guarded(KEY_AUTH), { ...LIMITED, consumers });
    const headers = { apikey: 'bob-secret', 'x-consumer-username': 'ann' };
    expect((await call(gateway, '/a/', { headers })).status).toBe(403);
  });

  test('/a still needs a key where only /a/ is open', async () => {
    const { status } = await served([route('a'), { ...everything, plugins: [KEY_AUTH] }], {
      ...LIMITED,
      consumers,
    });
    expect({ bare: await status('/a'), slashed: await status('/a/') }).toEqual({
      bare: 401,
      slashed: 200,
    });
  });

  test('an open route within a closed one stays open around a route that is closed again', async () => {
    const closed = { plugins: [{ name: 'basic-auth' }] };
    const routes = [{ ...everything, ...closed }, route('a'), route('a/b', closed)];
    const { gateway } = await served(routes, LIMITED);
    expect(await statusesOf(gateway, '/x', '/a/x', '/a/b/x')).toEqual([403, 200, 403]);
  });
});

describe('what may have kept requests out closes its route, and no other', () => {
  const withPlugin = (name, rest) => ({ plugins: [{ name, ...rest }] });
  test.each([
    ['basic-auth', withPlugin('basic-auth')],
    ['openid-connect', withPlugin('openid-connect')],
    ['pre-function', withPlugin('pre-function', { config: { access: ['return'] } })],
    ['our-own-guard', withPlugin('our-own-guard')],
    [
      'request-transformer',
      withPlugin('request-transformer', { config: { replace: { uri: '/b' } } }),
    ],
    ['request-termination', withPlugin('request-termination', { config: { status_code: 200 } })],
    ['condition', withPlugin('ip-restriction', { config: { deny: ['10.0.0.1'] }, condition: 'x' })],
    ['regions', withPlugin('ip-restriction', { config: { deny: ['10.0.0.1'], regions: ['x'] } })],
    ['sources', { sources: [{ ip: '10.0.0.0/8' }] }],
    ['filter_chains', { filter_chains: [{ filters: [{ name: 'guard' }] }] }],
    ['HTTPS alone', { protocols: ['https'] }],
    ['not for plain requests', { protocols: ['ws'] }],
    ['is an expression', { paths: undefined, expression: 'http.path ^= "/a/"' }],
    ['lookaround', { paths: ['~/a/(?!b)'] }],
    ['has a template', { paths: ['/a/{{ version }}'] }],
    ['strip_path', { paths: ['~/a/\\w+'], strip_path: true }],
  ])('%s', async (cause, fields) => {
    const { gateway, losses, text, requests } = await served(
      [route('a', fields), everything],
      LIMITED,
    );
    expect(losses).toContainEqual(mentioning(cause));
    expect(text).toMatch(/# To let these requests in, .* delete this limit/);
    expect(await statusesOf(gateway, '/a/x', '/A/x', '/x/../a/x', '/x')).toEqual([
      403, 403, 403, 200,
    ]);
    expect(requests.map(({ url }) => url)).toEqual(['/x']);
  });

  test.each([
    ['Unix socket', { url: 'https://unix:/run/app.sock' }],
    ['has a template', { url: 'http://{{ host }}' }],
    ['no plain HTTP URL', { url: 'tcp://app:9000' }],
    ['guard is not imported', { guard: true }],
  ])('a service: %s', async (cause, fields) => {
    const { url } = await startUpstream();
    const { config, losses } = await kong({
      services: [
        service([everything], { url }),
        service([route('a', { paths: ['/a'] })], { name: 'b', url, ...fields }),
      ],
      ...LIMITED,
    });
    expect(losses).toEqual([mentioning(cause)]);
    expect(await statusesOf(await gatewayFor(config), '/a/x', '/x')).toEqual([403, 200]);
  });
});

test.each([
  ['condition', { plugins: [limiter({ day: 1 }, { condition: 'http.method == "POST"' })] }],
  ['ordering', { plugins: [limiter({ day: 1 }, { ordering: { after: { access: ['acl'] } } })] }],
  ['custom_entities', { custom_entities: [{ type: 'degraphql_routes' }] }],
  ['both HTTP and HTTPS', { plugins: [limiter({ day: 1 }, { protocols: ['https'] })] }],
  ['request-size-limiting', { services: [service(guarded({ name: 'request-size-limiting' }))] }],
  [
    'what it removed',
    {
      services: [
        service(guarded({ name: 'response-transformer', config: { remove: { json: ['pin'] } } })),
      ],
    },
  ],
  ['either a or twin', { services: [service([route('a'), route('twin', { paths: ['/a/'] })])] }],
])('reports "%s"', async (loss, file) => {
  const { losses } = await kong({ services: [service([route('a')])], ...LIMITED, ...file });
  expect(losses).toEqual([mentioning(loss)]);
});

test('a plugin that only watches or adds to a response is a note', async () => {
  const adds = { add: { headers: ['X-Frame-Options:DENY'] }, remove: { headers: [], json: [] } };
  const plugins = [{ name: 'prometheus' }, { name: 'response-transformer', config: adds }];
  const { status, losses, notes } = await served(guarded(...plugins), LIMITED);
  expect(losses).toEqual([]);
  expect(notes).toEqual(plugins.map(({ name }) => mentioning(name)));
  expect(await status('/a/')).toBe(200);
});

test.each([
  ['the limiter', KEY_AUTH, { ordering: { before: { access: ['key-auth'] } } }],
  ['key-auth', { ...KEY_AUTH, ordering: { after: { access: ['rate-limiting'] } } }, {}],
])('wrong keys are limited under an ordering on %s', async (_, keyAuth, rest) => {
  const { status, losses } = await served([route('a')], {
    plugins: [keyAuth, limiter({ day: 2 }, rest)],
    consumers: [holder('ann')],
  });
  expect(losses).toEqual([]);
  const statuses = [];
  for (const guess of ['one', 'two', 'three']) statuses.push(await status('/a/', guess));
  expect(statuses).toEqual([401, 401, 429]);
});

describe('cors', () => {
  const origin = 'https://app.example.com';
  const cors = (config) => ({ name: 'cors', config });

  test('a preflight needs no key', async () => {
    const { gateway, losses, policy } = await served([route('a')], {
      plugins: [cors({ origins: [origin], credentials: true }), KEY_AUTH, ...LIMITED.plugins],
      consumers: [holder('ann')],
    });
    expect(losses).toEqual([]);
    expect(policy.cors).toEqual({ origins: origin, credentials: true });
    const headers = { origin, 'access-control-request-method': 'PUT' };
    expect(await call(gateway, '/a/', { method: 'OPTIONS', headers })).toMatchObject({
      status: 204,
      headers: { 'access-control-allow-origin': origin },
    });
  });

  test.each([
    ['would also open b', [cors({ origins: [origin] }), undefined], undefined],
    ['instances of cors differ', [cors({ origins: [origin] }), cors({})], origin],
    ['is not one origin', Array(2).fill(cors({ origins: [origin, 'https://.*\\.test'] })), origin],
    ['credentials is left out', Array(2).fill(cors({ credentials: true })), '*'],
  ])('allows no more than Kong did, and reports "%s"', async (loss, [one, other], expected) => {
    const routes = [route('a', { plugins: [one] }), route('b', { plugins: other && [other] })];
    const { losses, policy } = await kong({ services: [service(routes)], ...LIMITED });
    expect(losses).toContainEqual(mentioning(loss));
    expect(policy.cors).toEqual(expected);
  });
});

describe('upstreams', () => {
  test("host_header is sent with the target's port, unless the route preserves the host", async () => {
    const { port, requests } = await startUpstream();
    const routes = [route('a', { preserve_host: false }), route('b')];
    const { config, losses } = await kong({
      services: [service(routes, { url: 'http://pool' })],
      upstreams: [
        { name: 'pool', host_header: 'api.internal', targets: [{ target: `127.0.0.1:${port}` }] },
      ],
      ...LIMITED,
    });
    expect(losses).toEqual([]);
    const gateway = await gatewayFor(config);
    for (const path of ['/a/', '/b/'])
      await call(gateway, path, { headers: { host: 'sent.test' } });
    expect(requests.map(({ headers }) => headers.host)).toEqual([
      `api.internal:${port}`,
      'sent.test',
    ]);
  });

  test.each([
    [{ tls_verify: true }, []],
    [{}, ['tls_verify']],
    [{ tls_verify: false }, ['tls_verify']],
    [{ tls_verify: true, client_certificate: { id: 'c' } }, ['client_certificate']],
    [{ tls_verify: true, ca_certificates: ['c'] }, ['ca_certificates']],
  ])('HTTPS with %j reports %j', async (fields, expected) => {
    const services = [service([route('a')], { url: 'https://app.internal', ...fields })];
    const { losses } = await kong({ services, ...LIMITED });
    expect(losses).toEqual(expected.map(mentioning));
  });
});
