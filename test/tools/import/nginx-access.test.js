// What an imported nginx policy lets through, and to which upstream, as a running gateway shows it.

import { describe, expect, test } from 'vitest';
import { loadPolicy } from '../../../src/config/load.ts';
import { policyFile } from '../../support/files.js';
import { call, startUpstream, statusesOf } from '../../support/http.js';
import { gatewayFor, imported } from './support.js';

const LIMIT = 'limit_req_zone all zone=z:1m rate=1r/s; limit_req zone=z burst=99 nodelay;';

/** Imports servers that proxy to APP and OTHER. `reach` gives what an upstream got, or else the status. */
async function migrated(servers) {
  const echo = (name) =>
    startUpstream(({ url, headers }, response) =>
      response.setHeader('x-host', headers.host).end(`${name} ${url}`),
    );
  const [app, other] = await Promise.all([echo('app'), echo('other')]);
  const text = servers.replaceAll('APP', app.url).replaceAll('OTHER', other.url);
  const result = await imported('nginx', `${LIMIT}\n${text}`);
  const url = await gatewayFor(result.config);
  const reach = async (path, headers = {}, method = 'GET') => {
    const { status, text } = await call(url, path, { headers, method });
    return status === 200 ? text : status;
  };
  return { ...result, url, reach };
}

const besideRoot = (inside, above = '') =>
  migrated(`${above} server { location / { proxy_pass APP; } location /staff/ { ${inside} } }`);

describe('what nginx guarded is closed', () => {
  test.each([
    ['auth_basic Staff;', 403],
    ['auth_request /check;', 403],
    ['auth_jwt Staff;', 403],
    ['internal;', 404],
    ['access_by_lua_block { ngx.exit(401) }', 403],
    ['js_access gate.check;', 403],
    ['a_module_of_tomorrow on;', 403],
    ['include missing.conf;', 403],
    ['if ($invalid_referer) { return 403; }', 403],
    ['if ($arg_a) { include missing.conf; }', 403],
  ])('%s', async (guard, status) => {
    const { reach, losses, text } = await besideRoot(`${guard} proxy_pass OTHER;`);
    expect(losses).toEqual([expect.stringMatching(/^nginx:2: .* refuses those requests/)]);
    expect(text).toMatch(/# To let these requests in, .* delete this limit\.\n {2}closed-/);
    for (const path of ['/staff/a', '/STAFF/a', '/%73taff/a', '/x/../staff/a', '//staff/a']) {
      expect(await reach(path), path).toBe(status);
    }
    expect(await reach('/shop')).toBe('app /shop');
  });

  test('and opens, with its route, once the limit is deleted', async () => {
    const { policy } = await besideRoot('auth_basic Staff; proxy_pass OTHER;');
    delete policy.limits['closed-auth_basic'];
    const url = await gatewayFor(await loadPolicy(policyFile(JSON.stringify(policy))));
    expect((await call(url, '/staff/a')).text).toBe('other /staff/a');
  });

  test.each(['ssl_verify_client on;', 'modsecurity on;', 'if ($arg_a) { include missing.conf; }'])(
    '%s closes its server and no other',
    async (guard) => {
      const { reach } = await migrated(`server { location / { proxy_pass APP; } }
        server { server_name b.test; ${guard} location / { proxy_pass OTHER; } }`);
      expect(await reach('/', { host: 'b.test' })).toBe(403);
      expect(await reach('/', { host: 'a.test' })).toBe('app /');
    },
  );

  test('allow and deny are carried over whole', async () => {
    const { reach, losses } = await besideRoot(
      'deny 10.9.0.0/16; allow 10.0.0.0/8; deny all; proxy_pass OTHER;',
      'set_real_ip_from 127.0.0.1;',
    );
    expect(losses).toEqual([]);
    const from = (address) => reach('/staff/a', { 'x-real-ip': address });
    expect(await from('10.1.0.1')).toBe('other /staff/a');
    expect(await from('10.9.0.1')).toBe(403);
    expect(await from('192.0.2.1')).toBe(403);
  });

  test('limit_except is carried over whole', async () => {
    const { reach, losses } = await besideRoot('limit_except GET { deny all; } proxy_pass OTHER;');
    expect(losses).toEqual([]);
    expect(await reach('/staff/a')).toBe('other /staff/a');
    expect(await reach('/staff/a', {}, 'POST')).toBe(403);
  });

  test('an open location inside a closed one works, and what it cannot spare is reported', async () => {
    const { reach, losses } = await migrated(`server { location / { deny all; proxy_pass APP; }
      location /open/ { proxy_pass APP; } location /open/shut/ { deny all; proxy_pass APP; } }`);
    expect(await reach('/open/a')).toBe('app /open/a');
    expect(await reach('/open/shut/a')).toBe(403);
    expect(await reach('/a')).toBe(403);
    expect(losses).toEqual([expect.stringContaining('spares no path with an escape')]);
  });
});

describe('what nginx never proxied reaches no upstream', () => {
  test('a name that only redirects', async () => {
    const { reach, losses } = await migrated(`
      server { server_name shop.test; location / { proxy_pass APP; } }
      server { server_name www.shop.test; return 301 https://shop.test; }`);
    expect(losses).toEqual([expect.stringContaining('a redirect')]);
    for (const host of ['www.shop.test', 'WWW.shop.test.:80']) {
      expect(await reach('/', { host }), host).toBe(404);
    }
    expect(await reach('/', { host: 'shop.test' })).toBe('app /');
  });

  test('a foreign host, under a default server that refuses it', async () => {
    const { reach, losses } = await migrated(`server { listen 80 default_server; return 444; }
      server { server_name shop.test; location / { proxy_pass APP; } }`);
    expect(losses).toEqual([]);
    expect(await reach('/', { host: 'foreign.test' })).toBe(404);
    expect(await reach('/', { host: 'shop.test' })).toBe('app /');
  });

  test.each(['9000', '127.0.0.1:443', '10.0.0.1:9000', 'unix:/run/ops.sock'])(
    'a server on %s, though it is the one with limits of its own',
    async (address) => {
      const { reach, losses } = await migrated(`limit_conn_zone all zone=c:1m;
        server { listen ${address}; server_name ops.test; limit_conn c 1; location / { proxy_pass OTHER; } }
        server { listen 443; location / { proxy_pass APP; } }`);
      expect(losses).toEqual([expect.stringMatching(/^nginx:3: this server is left out/)]);
      expect(await reach('/', { host: 'ops.test' })).toBe('app /');
    },
  );

  test('a server that sends HTTP on to HTTPS is no loss', async () => {
    const { losses } = await migrated(`server { listen 443 ssl; location / { proxy_pass APP; } }
      server { location /.well-known/acme-challenge/ { root /a; } location / { return 301 https://a.test; } }`);
    expect(losses).toEqual([]);
  });

  test.each([
    ['root /srv;', 'answers location /staff/ itself'],
    ['return 200;', 'answers with 200'],
    ['rewrite ^ /elsewhere last; proxy_pass OTHER;', 'cannot change a path'],
    ['try_files $uri /index.html; proxy_pass OTHER;', 'try_files looks for a file'],
    ['fastcgi_pass php:9000;', 'not fastcgi_pass'],
    ['proxy_pass http://unix:/run/app.sock:/v1/;', 'Unix socket'],
    ['proxy_pass http://socket;', 'Unix socket'],
    ['proxy_pass http://$arg_to;', 'cannot build its URL'],
    ['proxy_set_header Host $arg_to; proxy_pass OTHER;', 'cannot send the Host'],
  ])('a location with %s', async (inside, reason) => {
    const { reach, losses } = await besideRoot(inside, 'upstream socket { server unix:a.sock; }');
    expect(losses).toEqual([expect.stringContaining(reason)]);
    expect(await reach('/staff/a')).toBe(404);
    expect(await reach('/shop')).toBe('app /shop');
  });

  test('a path that a server rewrites before it chooses a location', async () => {
    const { reach, losses } = await migrated(
      'server { rewrite ^/(.*)$ /v2/$1 break; location / { proxy_pass APP; } }',
    );
    expect(losses).toEqual([expect.stringContaining('cannot change a path')]);
    expect(await reach('/a')).toBe(404);
  });
});

describe('a request goes where nginx sent it', () => {
  test('after a rewrite and try_files', async () => {
    const { reach } = await migrated(`server { location @app { proxy_pass APP; }
      location /v1/ { rewrite ^/v1/(.*)$ /$1 break; try_files $uri @app; } }`);
    expect(await reach('/v1/a?b')).toBe('app /a?b');
    expect(await reach('/a')).toBe(404);
  });

  test('after a rewrite in a location that is a regular expression', async () => {
    const { reach, losses } = await migrated(`server { location / { proxy_pass APP; }
      location ~ ^/v1/(in|out) { rewrite ^/v1/(.*)$ /$1 break; proxy_pass OTHER; } }`);
    expect(losses).toEqual([]);
    expect(await reach('/v1/in')).toBe('other /in');
    expect(await reach('/v1/up')).toBe('app /v1/up');
  });

  test('by an if', async () => {
    const { reach, losses } = await besideRoot(
      'if ($cookie_beta) { proxy_pass OTHER; } proxy_pass APP;',
    );
    expect(losses).toEqual([]);
    expect(await reach('/staff/a', { cookie: 'beta=1' })).toBe('other /staff/a');
    expect(await reach('/staff/a', { cookie: 'beta=0' })).toBe('app /staff/a');
  });

  test.each([
    ['map', 'proxy_pass $to;', 'map "" $to { default OTHER; }'],
    ['set', 'set $to OTHER; proxy_pass $to;', ''],
  ])('by a constant from %s', async (_, inside, above) => {
    const { reach, losses } = await besideRoot(inside, above);
    expect(losses).toEqual([]);
    expect(await reach('/staff/a')).toBe('other /staff/a');
  });

  test('with its fixed Host', async () => {
    const { url, losses } = await besideRoot('proxy_set_header Host hr.test; proxy_pass OTHER;');
    expect(losses).toEqual([]);
    expect((await call(url, '/staff/a')).headers['x-host']).toBe('hr.test');
  });

  test('under a timeout longer than a policy takes', async () => {
    const { url, policy } = await besideRoot('proxy_read_timeout 7d; proxy_pass OTHER;');
    expect(policy.routes[0].upstream.timeout).toBe('1440min');
    expect(await statusesOf(url, '/staff/a')).toEqual([200]);
  });
});

test.each([
  ['', "Weirgate checks this upstream's certificate"],
  ['proxy_ssl_verify on; proxy_ssl_certificate a.pem;', 'proxy_ssl_certificate is left out'],
  ['proxy_ssl_verify on; proxy_ssl_name $host;', 'proxy_ssl_name is left out'],
  ['proxy_ssl_verify on; proxy_set_header X-User "";', "the caller's own X-User"],
])('an HTTPS upstream with "%s" is reported', async (options, loss) => {
  const { losses } = await imported(
    'nginx',
    `${LIMIT} server { location / { ${options} proxy_pass https://app.test; } }`,
  );
  expect(losses).toEqual([expect.stringContaining(loss)]);
});

test.each([
  'server_name $SITE;',
  'server_name __SITE__;',
  'listen $PORT;',
  `location / { proxy_pass http://$${'{APP}'}; }`,
  'server_name {{ site }};',
])('a template with %s is refused', async (line) => {
  await expect(imported('nginx', `${LIMIT} server { ${line} }`)).rejects.toThrow('render it first');
});
