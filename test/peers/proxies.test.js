import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { startService } from '../fronts/envoy/service.js';
import { readProjectFile, tempFolder } from '../support/files.js';
import { forThisTest } from '../support/fleet.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import { repeat } from '../support/limits.js';
import { run, start } from '../support/processes.js';
import {
  expectBalancesAnswered,
  expectLoginsLimited,
  startProxy,
  startRecipeWith,
} from '../support/recipes.js';
import { startRedis } from '../support/redis-servers.js';
import { launchEnvoy } from './envoy.js';

describe("Envoy's rate limit filter", () => {
  const RULES = readProjectFile('examples/envoy-ratelimit/config/edge.yaml');

  /** The example, with a period whose end no test meets. */
  async function startExample(count = 100) {
    const redis = await forThisTest(startRedis());
    const rules = RULES.replace(
      /minute, requests_per_unit: 100/,
      `year, requests_per_unit: ${count}`,
    );
    const service = await startService(rules, { REDIS_URL: redis.address });
    const upstream = await startUpstream(({ headers }, response) => {
      upstream.requests.length = 0;
      response.setHeader('x-tokens-used', headers['x-spend'] ?? 0).end();
    });
    const config = readProjectFile('examples/envoy-ratelimit/envoy.yaml')
      .replace('port_value: 8081', `port_value: ${service.addresses.grpc.split(':')[1]}`)
      .replace('port_value: 3000', `port_value: ${upstream.port}`);
    const folder = tempFolder();
    const url = await startProxy((port) => launchEnvoy(folder, port, () => config));
    const stats = async () => {
      const path = '/stats?filter=cluster.api.ratelimit';
      const { text } = await call('http://envoy', path, { socketPath: join(folder, 'admin') });
      const counts = [...text.matchAll(/(\w+): (\d+)/g)].map(([, name, n]) => [name, Number(n)]);
      return {
        ok: 0,
        over_limit: 0,
        error: 0,
        failure_mode_allowed: 0,
        ...Object.fromEntries(counts),
      };
    };
    // The first calls of a new process may miss Envoy's timeout.
    await repeat(20, () => call(url));
    await redis.admin.flushall();
    return { url, stats, service, redis };
  }

  test('refuses past the limit, with quota headers, whatever address the caller claims', async () => {
    const { url } = await startExample(3);
    const from = (localAddress) => (i) =>
      call(url, '/', { localAddress, headers: { 'x-forwarded-for': `192.0.2.${i}` } });
    const answers = await repeat(4, from('127.0.0.2'));
    expect(
      answers.map(({ status, headers }) => `${status} ${headers['x-ratelimit-remaining']}`),
    ).toEqual(['200 2', '200 1', '200 0', '429 0']);
    expect(answers[3].headers).toMatchObject({
      'x-ratelimit-limit': '3, 3;w=31536000',
      'x-ratelimit-reset': expect.stringMatching(/^\d+$/),
    });
    expect((await from('127.0.0.3')(0)).status).toBe(200);
  });

  test('charges what a response cost with apply_on_stream_done, into debt', async () => {
    const { url, service } = await startExample();
    const spend = (tenant, cost) => ({ headers: { 'x-tenant': tenant, 'x-spend': cost } });
    const peek = { entries: [{ key: 'tenant', value: 'acme' }], hitsAddend: 0 };
    const left = () => service.brief([peek], { domain: 'edge' });
    expect(await statusesOf(url, spend('acme', 30_000))).toEqual([200]);
    await expect.poll(left).toBe('OK: OK 20000');
    expect(await statusesOf(url, spend('acme', 30_000))).toEqual([200]);
    await expect.poll(left).toBe('OVER_LIMIT: OVER_LIMIT 0');
    expect(await statusesOf(url, spend('acme', 1), spend('other', 1))).toEqual([429, 200]);
  });

  test('admits exactly the limit in 60 s of load, and no call fails open', {
    timeout: 180_000,
  }, async () => {
    const [LIMIT, PER_SECOND] = [30_000, 1000];
    const { url, stats } = await startExample(LIMIT);
    const before = await stats();
    const pace = `--h1 -c 10 -r 1 --rate-period 1ms --rps ${PER_SECOND / 10} -n ${60 * PER_SECOND}`;
    const { stdout } = await run('h2load', [...pace.split(' '), url]);
    const after = await stats();
    expect({
      statuses: /status codes: (.*)/.exec(stdout)[1],
      failedOpen: after.failure_mode_allowed - before.failure_mode_allowed,
      admitted: after.ok - before.ok,
    }).toEqual({ statuses: '30000 2xx, 0 3xx, 30000 4xx, 0 5xx', failedOpen: 0, admitted: LIMIT });
  });
});

describe("Envoy's ext_authz recipe", () => {
  const startRecipe = () => startRecipeWith(launchEnvoy, 'envoy');

  test('gives 200s, and then a 429 with Retry-After', async () =>
    expectLoginsLimited(await startRecipe()));

  test('answers quotaPath', async () => expectBalancesAnswered(await startRecipe()));

  test('passes on the headers that name another method or path', async () => {
    const { url } = await startRecipe();
    const login = { method: 'POST', path: '/login' };
    const disguised = [
      { path: '/login', headers: { 'x-http-method-override': 'POST' } },
      ...['x-original-url', 'x-rewrite-url', 'x_original_url', 'x_rewrite_url'].map((name) => ({
        method: 'POST',
        headers: { [name]: '/login' },
      })),
      { path: '/login', headers: { x_http_method_override: 'POST' } },
    ];
    await statusesOf(url, ...Array(5).fill(login));
    expect(await statusesOf(url, ...disguised)).toEqual(disguised.map(() => 429));
  });
});

describe.skipIf(spawnSync('traefik', ['version']).error)("Traefik's recipe", () => {
  function launchTraefik(folder, port, recipe) {
    writeFileSync(join(folder, 'dynamic.yaml'), recipe('dynamic.yaml'));
    const quiet = 'global: { checkNewVersion: false, sendAnonymousUsage: false }\n';
    const config = recipe('traefik.yaml').replace(':8000', `127.0.0.1:${port}`);
    writeFileSync(join(folder, 'traefik.yaml'), config + quiet);
    return start('traefik', ['--configFile=traefik.yaml'], { cwd: folder });
  }
  const startRecipe = (...edits) => startRecipeWith(launchTraefik, 'traefik', ...edits);
  const login = (client, claims) => ({
    ...{ method: 'POST', path: '/login' },
    headers: { 'x-forwarded-for': client, ...claims },
  });
  const claims = { 'x-forwarded-uri': '/healthz', 'x-forwarded-method': 'GET' };

  test('lets no caller choose its address, method or path', async () => {
    const { url } = await startRecipe();
    const logins = Array.from({ length: 6 }, (_, i) => login(`192.0.2.${i}`, claims));
    expect(await statusesOf(url, ...logins)).toEqual([200, 200, 200, 200, 200, 429]);
    const { path, ...options } = logins[0];
    expect((await call(url, path, options)).headers['retry-after']).toMatch(/^\d+$/);
  });

  test('answers quotaPath', async () => expectBalancesAnswered(await startRecipe()));

  test('behind a load balancer, counts each client alone', async () => {
    const { url } = await startRecipe(undefined, (text) =>
      text.replace('trustedIPs: []', 'trustedIPs: [127.0.0.1]'),
    );
    const logins = [...Array(6).fill(login('192.0.2.1', claims)), login('192.0.2.2')];
    expect(await statusesOf(url, ...logins)).toEqual([200, 200, 200, 200, 200, 429, 200]);
  });
});
