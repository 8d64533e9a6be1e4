import { describe, expect, test } from 'vitest';

import { imported } from './support.js';

const ZONE = 'limit_req_zone $binary_remote_addr zone=z:1m rate=10r/s;';
const PASS = 'proxy_pass http://app:3000;';
const nginx = (files) => imported('nginx', files);
const site = (inside, above = ZONE) => nginx(`${above}\nserver {\n${inside}\n}`);

test('a usual site comes out short', async () => {
  const { policy, losses, notes } = await nginx(`events {}
    http {
      include mime.types;
      limit_req_zone $binary_remote_addr zone=general:10m rate=10r/s;
      limit_req_zone $binary_remote_addr zone=login:10m rate=5r/m;
      limit_conn_zone $server_name zone=slots:1m;
      limit_req_status 429;
      set_real_ip_from 10.0.0.0/8; real_ip_header CF-Connecting-IP;
      upstream app { server a:3000; server b:3000; server c:3000 down; }
      server { listen 80; server_name shop.test; return 301 https://$host$request_uri; }
      server {
        listen 443 ssl; server_name shop.test;
        proxy_set_header Host $host;
        limit_req zone=general burst=20 nodelay;
        location / { proxy_pass http://app; }
        location = /login { limit_req zone=login burst=2; proxy_pass http://app; }
        location /reports/ { limit_conn slots 4; proxy_pass http://reports/v2/; }
      }
    }`);
  expect(losses).toEqual([]);
  expect(notes).toEqual([
    expect.stringContaining('left out, as it listens on *:80'),
    expect.stringContaining('add a slash to /reports'),
  ]);
  expect(policy).toEqual({
    routes: [
      {
        match: { path: '/reports/*' },
        exact: true,
        stripPrefix: '/reports',
        upstream: 'http://reports/v2',
      },
      { except: { path: '/reports' }, exact: true, upstream: ['http://a:3000', 'http://b:3000'] },
    ],
    trustedProxies: '10.0.0.0/8',
    addressHeader: 'CF-Connecting-IP',
    ipv6Prefix: 128,
    limits: {
      general: { rate: '10/s', burst: 21, except: { path: '/login' } },
      login: { rate: '5/min', burst: 1, queue: 2, match: { path: '/login' } },
      slots: {
        algorithm: 'concurrency',
        max: 4,
        by: 'global',
        match: { path: '/reports/*' },
        refusal: { status: 503 },
      },
    },
  });
});

test.each([
  ['', { burst: 1 }],
  ['burst=5', { burst: 1, queue: 5 }],
  ['burst=5 nodelay', { burst: 6 }],
  ['burst=5 delay=2', { burst: 3, queue: 3 }],
  ['burst=5 delay=9', { burst: 6 }],
  ['; limit_req_dry_run on', { burst: 1, shadow: true }],
])('limit_req %s', async (options, numbers) => {
  const { policy } = await nginx(`${ZONE} limit_req zone=z ${options};`);
  expect(policy.limits).toEqual({ z: { rate: '10/s', ...numbers } });
});

test('geo takes ranges, deletions and the narrowest network', async () => {
  const { policy } = await nginx(`
    geo $a { ranges; default x; 10.0.0.1-10.0.0.6 ""; }
    geo $b { 10.0.0.0/8 x; 10.1.0.0/16 ""; 192.0.2.0/24 x; delete 192.0.2.0/24; }
    limit_conn_zone $a zone=a:1m; limit_conn_zone $b zone=b:1m; limit_conn a 1; limit_conn b 1;`);
  expect(policy.limits.a.except).toEqual({
    ip: ['10.0.0.1', '10.0.0.2/31', '10.0.0.4/31', '10.0.0.6'],
  });
  expect(policy.limits.b).toMatchObject({
    match: { ip: '10.0.0.0/8' },
    except: { ip: '10.1.0.0/16' },
  });
});

test('an error_page gives the refusal its status and body', async () => {
  const { policy } = await site(`limit_req zone=z; error_page 503 = @busy; location / { ${PASS} }
    location @busy { return 429 '{"error":"slow down"}'; }`);
  expect(policy.refusal).toEqual({ body: { error: 'slow down' } });
});

test("the user's text stays text", async () => {
  const variable = ['$', '{HOME}'].join('');
  const { config, policy } = await site(
    'limit_req zone=null;',
    `map $http_x_a $key { '${variable}' a; 'b: #c\\n' a; } limit_req_zone $key zone=null:1m rate=1r/s;`,
  );
  expect(policy.limits.null.match.header['X-A'].like).toEqual([`$${variable}`, 'b: #c\n']);
  expect(config.rules[0].match[0].header[0][0].values[0].test(variable)).toBe(true);
});

test('an upstream on the usual port moves the gateway', async () => {
  const { policy } = await site(
    'limit_req zone=z; location / { proxy_pass http://localhost:8080; }',
  );
  expect(policy.listen).toBe('127.0.0.1:8081');
});

test('braces in Lua do not end its block', async () => {
  const { losses } = await site(
    `limit_req zone=z; access_by_lua_block { local a = { "}" } -- it's }\n }`,
  );
  expect(losses).toEqual([expect.stringContaining('does not know access_by_lua_block')]);
});

describe('include', () => {
  test('takes globs in order, and /etc/nginx for the folder of a copy', async () => {
    const { policy, losses } = await nginx({
      'nginx.conf': 'http { include /etc/nginx/conf.d/*.conf; }',
      'conf.d/b.conf': 'server { server_name b.test; }',
      'conf.d/a.conf': `${ZONE} server { include limit.inc; }`,
      'conf.d/c.off': 'nonsense',
      'limit.inc': 'limit_req zone=z;',
    });
    expect(losses).toEqual([]);
    expect(policy.limits.z.except).toEqual({ host: 'b.test' });
  });

  test("finds a site's zones in conf.d", async () => {
    const { policy, losses } = await nginx({
      'sites-available/shop': 'server { limit_req zone=z; }',
      'conf.d/zones.conf': `${ZONE} limit_req_status 418;`,
    });
    expect(losses).toEqual([]);
    expect(policy).toMatchObject({ refusal: { status: 418 }, limits: { z: { rate: '10/s' } } });
  });

  test('refuses a cycle', async () => {
    await expect(nginx({ a: 'include b;', b: '\ninclude a;' })).rejects.toThrow(
      /b:2: .*a includes itself/,
    );
  });

  test('refuses files that multiply', async () => {
    const files = Array.from({ length: 6 }, (_, i) => [
      `f${i}`,
      i < 5 ? `include f${i + 1};`.repeat(20) : '',
    ]);
    await expect(nginx(Object.fromEntries(files))).rejects.toThrow('over 10000 files');
  });
});

test.each([
  ['limit_rate 1m;', /^nginx:4: limit_rate is left out/],
  ['include more.conf;', /^nginx:4: more.conf is not found/],
  ['limit_conn other 1;', /^nginx:4: no limit_conn_zone defines other/],
  [
    `location /a/ { limit_req zone=z burst=5; ${PASS} }`,
    /^nginx:1: the zone z has one counter under different/,
  ],
  [`location ~ ^/a(?!b) { ${PASS} }`, /^nginx:4: .* lookaround/],
  [
    'location /a/ { internal; limit_req zone=z burst=5; }',
    /^nginx:4: only a redirect inside nginx/,
  ],
  ['set_real_ip_from 10.0.0.1; real_ip_header proxy_protocol;', /^nginx:4: .* PROXY protocol/],
  ['error_page 503 =200 @busy;', /^nginx:4: a refusal must have a status/],
  ['} stream { server { listen 53; }', /^nginx:4: stream is left out/],
  ['limit_conn_zone $host zone=c:1m;', /^nginx:4: limit_conn_zone is not read in this block/],
  ['merge_slashes off;', /^nginx:4: merge_slashes off is left out/],
  [`location /A/ { ${PASS} } location /a { proxy_pass http://b; }`, /cannot tell \/a from \/A\//],
  ['mirror /copy;', /^nginx:4: mirror is left out/],
])('%s is reported as lost', async (line, loss) => {
  const { losses, text } = await site(`limit_req zone=z; location / { ${PASS} }\n${line}`);
  expect(losses).toEqual([expect.stringMatching(loss)]);
  expect(text).toContain(losses[0].split(': ')[1].slice(0, 20));
});

test.each(['$remote_user', '$request_uri', '$request_method'])(
  'the key %s is reported',
  async (key) => {
    const { losses } = await site(
      'limit_req zone=z;',
      `limit_req_zone ${key} zone=z:1m rate=1r/s;`,
    );
    expect(losses).toEqual([expect.stringContaining(key)]);
  },
);

test('a set that overrides a key is reported', async () => {
  const zone = 'geo $key { default a; } limit_req_zone $key zone=z:1m rate=1r/s;';
  const { losses } = await site('limit_req zone=z; set $key "";', zone);
  expect(losses).toEqual([expect.stringContaining('this set is left out')]);
});

test('an exception to an exception is written as costs, which do not spare a wait', async () => {
  const nested = (options) =>
    site(
      `limit_req zone=z ${options}; location /a { limit_req zone=y; ${PASS} } location /a/b { ${PASS} }`,
      ZONE + ZONE.replace('=z', '=y'),
    );
  const { policy, losses } = await nested('');
  expect(losses).toEqual([]);
  expect(policy.limits.z.costs).toEqual([
    { match: { path: '/a/b*/*' }, cost: 1 },
    { match: { path: '/a*/*' }, cost: 0 },
  ]);
  expect((await nested('burst=5')).losses).toEqual([expect.stringContaining('still wait')]);
});

test.each(
  [
    ['\nserver {\n', ':2: the { of this server is never closed'],
    ['a;\n}', ':2: this } closes nothing'],
    ['\na "b;\n', ':2: this " is never closed'],
    ['server {\n listen 80\n}', ':2: listen does not end in ;'],
    ['\nroot /a\nlimit_req zone=z;', ':2: a ; is missing before limit_req'],
    ['limit_req_zone $a zone=z:1m rate=5r/h;', ':1: rate=5r/h must be'],
    [`${ZONE}\nlimit_req zone=z burst=0;`, ':2: "0" in limit_req must be'],
    [`${ZONE}\nlimit_reqs zone=z;`, 'did you mean "limit_req"?'],
    [`${ZONE}\n${ZONE}`, ':2: the zone z is defined twice'],
    [
      'map $a $a { default $a; } limit_conn_zone $a zone=z:1m; limit_conn z 1;',
      '$a depends on itself',
    ],
    ['server { }\nlocation /a { deny all; }', ':2: location must be inside a server'],
    [
      'upstream a { }\nupstream a { } location / { proxy_pass http://a; }',
      ':2: the upstream a is defined twice',
    ],
    ['a {'.repeat(100_000), 'nested more than 32 levels'],
    [' '.repeat(5 * 2 ** 20), 'larger than 4 MiB'],
  ].map(([text, message]) => [message, text]),
)('refuses a file with "%s"', async (message, text) => {
  await expect(nginx(text)).rejects.toThrow(message);
});

test('refuses maps that combine in too many ways', async () => {
  const names = Array.from({ length: 30 }, (_, i) => `h${i}`);
  const maps = names.map((name) => `map $http_${name} $${name} { a 1; default 2; }`).join('');
  const zone = `limit_conn_zone $${names.join('$')} zone=z:1m; limit_conn z 1;`;
  await expect(nginx(maps + zone)).rejects.toThrow('too many ways');
});

test.each([
  ['index index.php;', /^nginx:2: this server proxies nothing outside its locations/],
  ['error_page 404 = /index.php;', /^nginx:3: error_page is left out/],
])('requests that reach an upstream only by %s are reported as lost', async (line, loss) => {
  const { losses } = await site(`${line}\nlocation ~ \\.php$ { limit_req zone=z; ${PASS} }`);
  expect(losses).toEqual([expect.stringMatching(loss)]);
});
