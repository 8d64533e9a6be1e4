import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { as, consumer } from '../support/callers.js';
import { policyFile } from '../support/files.js';
import { policyText, startGateway } from '../support/gateway.js';
import { launchHaproxy } from '../support/haproxy.js';
import { call, sendRaw, statusesOf } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { start, weirgate } from '../support/processes.js';
import {
  expectBalancesAnswered,
  expectLoginsLimited,
  startRecipeWith,
} from '../support/recipes.js';

function startNginx(folder, server) {
  const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (use) => `${use}_temp_path ${use};`,
  );
  const main = 'daemon off; master_process off; pid nginx.pid; events {}';
  writeFileSync(
    join(folder, 'nginx.conf'),
    `${main} http { access_log off; ${paths.join(' ')}\n${server} }`,
  );
  return start('nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], {
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
  });
}

const LAUNCHERS = {
  haproxy: launchHaproxy,
  nginx: (folder, port, recipe) =>
    startNginx(folder, recipe('nginx.conf').replace('listen 8000', `listen 127.0.0.1:${port}`)),
  // Plain nginx, with the annotations in the places where the controller puts them.
  'ingress-nginx'(folder, port, recipe, upstream) {
    const { annotations } = parse(recipe('ingress.yaml')).metadata;
    const annotation = (name) => annotations[`nginx.ingress.kubernetes.io/${name}`];
    return startNginx(
      folder,
      `server {
        listen 127.0.0.1:${port};
        ${annotation('server-snippet')}
        location = /_external-auth {
          internal;
          proxy_pass_request_body off;
          proxy_set_header Content-Length "";
          proxy_set_header Host weirgate;
          proxy_set_header X-Original-URL $scheme://$http_host$request_uri;
          proxy_set_header X-Original-Method $request_method;
          proxy_set_header X-Forwarded-For $remote_addr;
          proxy_buffer_size ${annotation('proxy-buffer-size') ?? '4k'};
          proxy_buffers 4 ${annotation('proxy-buffer-size') ?? '4k'};
          ${annotation('auth-snippet')}
          set $target ${annotation('auth-url')};
          proxy_pass $target;
        }
        location / {
          auth_request /_external-auth;
          ${annotation('configuration-snippet')}
          proxy_pass ${upstream.url};
        }
      }`,
    );
  },
  caddy(folder, port, recipe) {
    const site = recipe('Caddyfile').replace(':8000 {', `:${port} {\nbind 127.0.0.1`);
    writeFileSync(join(folder, 'Caddyfile'), `{\nadmin off\n}\n${site}`);
    return start('caddy', ['run'], {
      cwd: folder,
      env: { XDG_CONFIG_HOME: folder, XDG_DATA_HOME: folder },
    });
  },
};

const startRecipe = (proxy, ...edits) => startRecipeWith(LAUNCHERS[proxy], proxy, ...edits);

test.each(Object.keys(LAUNCHERS))(
  'behind %s the caller gets 200s, and then a 429 with Retry-After',
  async (proxy) => expectLoginsLimited(await startRecipe(proxy)),
);

describe.each(Object.keys(LAUNCHERS))('quotaPath behind %s', (proxy) => {
  test('gives the balances', async () => expectBalancesAnswered(await startRecipe(proxy)));

  test('gives those of many limits', async () => {
    const many = Array.from(
      { length: 300 },
      (_, i) => `  limit${i}: { rate: 9/h, by: consumer }\n`,
    );
    const { url } = await startRecipe(
      proxy,
      (policy) =>
        `${policy.replace('limits:\n', `$&${many.join('')}`)}consumers: ${JSON.stringify(consumer('ci'))}`,
    );
    expect((await call(url, '/quota', as('ci'))).json().limits.limit299.remaining).toBe(9);
  });
});

test.each([
  ['nginx', /if \(\$weirgate_status = 200.*/],
  ['caddy', /@balances header.*?copy_response 200\s*}/s],
])('a recipe for %s that does not restore the 200 still admits nothing', async (proxy, lines) => {
  const recipe = await startRecipe(proxy, undefined, (text) => text.replace(lines, ''));
  await expectBalancesAnswered(recipe, 403);
});

describe('a decision service', () => {
  const limits = {
    login: { rate: '1/h', match: { method: 'POST', path: '/login', host: 'api.test' } },
  };
  const forwarded = {
    'x-forwarded-method': 'POST',
    'x-forwarded-uri': '/login?a',
    'x-forwarded-host': 'api.test',
  };
  const original = { 'x-original-method': 'POST', 'x-original-uri': '/login', host: 'api.test' };

  test.each([
    ['traefik', { headers: { ...forwarded, 'x-original-uri': '/' } }, 429],
    ['haproxy', { headers: { ...original, 'x-forwarded-uri': '/' } }, 429],
    ['nginx', { headers: { ...original, 'x-forwarded-uri': '/' } }, 403],
    ['nginx', { headers: { ...original, 'x-original-url': 'http://other/' } }, 403],
    [
      'ingress-nginx',
      {
        headers: {
          'x-original-method': 'POST',
          'x-original-url': 'https://api.test/login',
          'x-original-uri': '/',
        },
      },
      403,
    ],
    [
      'envoy',
      { path: '/login', method: 'POST', headers: { host: 'api.test', 'x-forwarded-uri': '/' } },
      429,
    ],
  ])('for %s reads that dialect alone', async (forwardAuth, ask, refusal) => {
    const { url } = await startGateway({ forwardAuth, trustedProxies: 1, limits });
    expect(await statusesOf(url, ask, ask)).toEqual([200, refusal]);
    expect((await weirgate(['check', `examples/${forwardAuth}/policy.yaml`])).code).toBe(0);
  });

  test('finds a limit whose path is sent as raw UTF-8, beside a broken escape', async () => {
    const cafe = { rate: '1/h', match: { path: '/café/*' } };
    const { url } = await startGateway({
      forwardAuth: 'nginx',
      trustedProxies: 1,
      limits: { cafe },
    });
    const asks = ['/café/a', '/caf%C3%A9/a', '/café/a%ff', '/café/%41%'].map((uri) => ({
      headers: {
        'x-original-method': 'GET',
        'x-original-uri': Buffer.from(uri).toString('latin1'),
      },
    }));
    expect(await statusesOf(url, ...asks)).toEqual([200, 403, 403, 403]);
  });

  test('believes nothing of an untrusted peer, and wants the request from a trusted one', async () => {
    const gateway = await startGateway({
      forwardAuth: 'caddy',
      trustedProxies: ['127.0.0.1'],
      limits: { client: { rate: '1/h' } },
      exempt: [{ path: '/login' }],
    });
    const stranger = (i) => ({
      localAddress: '127.0.0.2',
      headers: { ...forwarded, 'x-forwarded-for': `192.0.2.${i}` },
    });
    expect(await statusesOf(gateway.url, stranger(1), stranger(2))).toEqual([200, 429]);
    expect((await call(gateway.url)).json().error.code).toBe('NOT_FORWARDED');
    await expect.poll(() => gateway.logs(/trustedProxies/)).toHaveLength(1);
  });

  test('refuses a request that could pose as a known caller behind the proxy', async () => {
    const { url } = await startGateway({ forwardAuth: 'envoy', limits: { a: { rate: '9/h' } } });
    const poses = [{ X_Weirgate_Tenant: 'acme' }, { connection: 'X-Weirgate-Plan' }, {}];
    expect(await statusesOf(url, ...poses.map((headers) => ({ headers })))).toEqual([
      400, 400, 200,
    ]);
  });

  test('gives a 200 for quotaPath only where Traefik routes it here', async () => {
    const policy = { trustedProxies: 1, quotaPath: '/quota', limits };
    const headers = { 'x-forwarded-method': 'GET', 'x-forwarded-uri': '/quota' };
    const statusesFor = async (forwardAuth) => {
      const { url } = await startGateway({ ...policy, forwardAuth });
      return statusesOf(url, '/quota', { path: '/quota', headers }, '/other');
    };
    expect(await statusesFor('traefik')).toEqual([200, 403, 400]);
    expect(await statusesFor('caddy')).toEqual([400, 403, 400]);
    expect(await statusesFor('envoy')).toEqual([203, 203, 200]);
  });

  test('never gives Envoy a 503', async () => {
    const { url } = await startGateway({
      forwardAuth: 'envoy',
      maxWaiting: 0,
      limits: { slow: { rate: '1/h', queue: 1 } },
    });
    expect(await statusesOf(url, '/', '/')).toEqual([200, 429]);
  });

  test('cannot have an upstream too', async () => {
    const { stderr } = await weirgate([
      'check',
      policyFile(policyText({ forwardAuth: 'nginx', upstream: 'http://up' })),
    ]);
    expect(stderr).toMatch(/forwardAuth: takes the place of upstream/);
  });
});

test.each(Object.keys(LAUNCHERS))('behind %s an unknown caller gets the 401', async (proxy) => {
  const consumers = JSON.stringify(consumer('ci'));
  const { url } = await startRecipe(
    proxy,
    (policy) => `${policy}unknownCallers: refuse\nconsumers: ${consumers}`,
  );
  const refusal = await call(url, '/', as('other'));
  expect(refusal).toMatchObject({ status: 401, headers: { 'www-authenticate': 'Bearer' } });
  expect(refusal.json().error.code).toBe('UNKNOWN_CALLER');
  expect(await statusesOf(url, as('ci'))).toEqual([200]);
});

test.each([
  ['X-Accel-Redirect', '/download', (text) => text],
  [
    'try_files',
    '/page',
    (text) =>
      text.replace(
        'proxy_pass http://127.0.0.1:3000;',
        'try_files $uri /app; }\n' +
          `location /app { ${/auth_request .*?_refused;/s.exec(text)[0]} proxy_pass http://127.0.0.1:3000;`,
      ),
  ],
])('nginx charges once for a request that %s redirects', async (_, path, edit) => {
  const hourly = `  hourly: { rate: 10/h, algorithm: sliding-log, match: { path: ${path} } }\n`;
  const { url } = await startRecipe(
    'nginx',
    (policy) => policy.replace('limits:\n', `$&${hourly}`),
    edit,
  );
  const answers = await repeat(11, () => call(url, path));
  expect(answers.map(({ status }) => status)).toEqual([...Array(10).fill(200), 429]);
  expect(answers[0].headers['x-ratelimit-remaining']).toBe('9');
});

test('a call with a form is decided by its head, under a limit that _method could match', async () => {
  const limits = { deletes: { rate: '1/h', match: { method: 'DELETE' } } };
  const { url } = await startGateway({ forwardAuth: 'envoy', trustedProxies: 1, limits });
  const form = { method: 'POST', body: 'a=1' };
  expect(await statusesOf(url, form, form)).toEqual([200, 200]);
});

describe.each(['nginx', 'ingress-nginx'])('behind %s', (proxy) => {
  test.each([
    ['refuses traffic', undefined, 500],
    ['can let it through', (text) => text.replace('# error_page', 'error_page'), 200],
  ])('while Weirgate is down, the recipe %s', async (_, edit, status) => {
    const { url, limiter } = await startRecipe(proxy, undefined, edit);
    await limiter.stop();
    expect((await call(url, '/login', { method: 'POST', body: 'a' })).status).toBe(status);
  });

  test('no odd request gets past a closed limit', async () => {
    const closed = '  closed: { rate: 0/s, match: { host: api.test, path: /admin } }\n';
    const { url, upstream } = await startRecipe(proxy, (policy) =>
      policy.replace('limits:\n', `$&${closed}`),
    );
    for (const head of [
      '/admin HTTP/1.1\r\nHost: api.test:80#',
      '/admin HTTP/1.1\r\nHost: api.test:?',
      'http://api.test/admin HTTP/1.1\r\nHost: other.test',
      '/admin HTTP/1.1\r\nHost: other.test\r\nX-Forwarded-Host: api.test',
      '/admin HTTP/1.1\r\nHost: api.test\r\nX-Odd: \x01',
    ]) {
      const answer = await sendRaw(url, `GET ${head}\r\nConnection: close\r\n\r\n`);
      expect(answer, head).toMatch(/^HTTP\/1.1 (400|403|500)/);
    }
    expect(upstream.requests.filter((request) => request.url === '/admin')).toEqual([]);
  });
});
