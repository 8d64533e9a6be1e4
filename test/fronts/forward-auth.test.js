import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { policyFile, readProjectFile, tempFolder } from '../support/files.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { policyText, serve, start, startGateway, weirgate } from '../support/processes.js';
import { randomPort } from '../support/redis-servers.js';
import { as, consumer } from '../tenants/callers.js';

const LAUNCHERS = {
  nginx(folder, port, recipe) {
    const paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
      (use) => `${use}_temp_path ${use};`,
    );
    const server = recipe('nginx.conf').replace('listen 8000', `listen 127.0.0.1:${port}`);
    const main = 'daemon off; master_process off; pid nginx.pid; events {}';
    writeFileSync(
      join(folder, 'nginx.conf'),
      `${main} http { access_log off; ${paths.join(' ')}\n${server} }`,
    );
    return start('nginx', ['-p', folder, '-c', 'nginx.conf', '-e', 'stderr'], {
      env: { PATH: `${process.env.PATH}:/usr/sbin` },
    });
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

/** The real proxy and the real gateway, from the shipped recipe with only its ports changed. */
async function startRecipe(proxy, morePolicy = '') {
  const upstream = await startUpstream((request, response) =>
    request.pipe(response.setHeader('x-ratelimit-remaining', '999')),
  );
  const limiter = await serve([
    policyFile(readProjectFile(`examples/${proxy}/policy.yaml`) + morePolicy),
    '--listen',
    '127.0.0.1:0',
  ]);
  const recipe = (name) =>
    readProjectFile(`examples/${proxy}/${name}`)
      .replace('127.0.0.1:8080', new URL(limiter.url).host)
      .replace('127.0.0.1:3000', new URL(upstream.url).host);
  for (let tries = 0; ; tries++) {
    const port = randomPort();
    const [program, url] = [
      LAUNCHERS[proxy](tempFolder(), port, recipe),
      `http://127.0.0.1:${port}`,
    ];
    const health = () =>
      call(url, '/healthz').then(
        ({ status }) => status,
        () => 0,
      );
    await expect.poll(async () => !program.running || (await health()) === 200).toBe(true);
    if (program.running) return { url, upstream };
    expect(tries, program.stderr).toBeLessThan(3);
  }
}

test.each(Object.keys(LAUNCHERS))(
  'behind %s the caller gets 200s, and then a 429 with Retry-After',
  async (proxy) => {
    const { url, upstream } = await startRecipe(proxy);
    // A caller can neither pose as the proxy nor choose its address.
    const headers = {
      'x-forwarded-uri': '/healthz',
      'x-original-uri': '/healthz',
      'x-forwarded-method': 'GET',
      'x-original-method': 'GET',
    };
    const login = (i, localAddress = '127.0.0.2') =>
      call(url, '/LOGIN/?a=b', {
        method: 'POST',
        body: 'secret',
        localAddress,
        headers: { ...headers, 'x-forwarded-for': `192.0.2.${i}` },
      });
    const answers = await repeat(6, login);
    expect(answers.map(({ status }) => status)).toEqual([200, 200, 200, 200, 200, 429]);
    expect(answers[0]).toMatchObject({
      text: 'secret',
      headers: { 'x-ratelimit-limit': '5', 'x-ratelimit-remaining': '4' },
    });
    expect(answers[5].headers).toMatchObject({
      'content-type': 'application/json',
      'x-ratelimit-remaining': '0',
    });
    expect(answers[5].json().error).toMatchObject({
      code: 'RATE_LIMIT_EXCEEDED',
      retryAfter: Number(answers[5].headers['retry-after']),
    });
    expect(
      upstream.requests.filter(({ method }) => method === 'POST').map(({ url }) => url),
    ).toEqual(Array(5).fill('/LOGIN/?a=b'));
    expect((await login(0, '127.0.0.3')).status).toBe(200);
    expect((await call(url, '/healthz')).headers['x-ratelimit-limit']).toBeUndefined();
  },
);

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
    ['nginx', { headers: { ...original, 'x-forwarded-uri': '/' } }, 403],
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
  const { url } = await startRecipe(proxy, `unknownCallers: refuse\nconsumers: ${consumers}`);
  const refusal = await call(url, '/', as('other'));
  expect(refusal).toMatchObject({ status: 401, headers: { 'www-authenticate': 'Bearer' } });
  expect(refusal.json().error.code).toBe('UNKNOWN_CALLER');
  expect(await statusesOf(url, as('ci'))).toEqual([200]);
});
