// Logs that real programs wrote are read whole.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { tempFolder } from '../../support/files.js';
import { startGateway } from '../../support/gateway.js';
import { startUpstream, statusesOf } from '../../support/http.js';
import { startNginx } from '../../support/nginx.js';
import { start, weirgate } from '../../support/processes.js';
import { randomPort } from '../../support/redis-servers.js';
import { combined, fileOf, jsonFrom, policyOf } from './logs.js';

const LIMITS = {
  client: { rate: '1/day', burst: 3 },
  login: { rate: '1/day', match: { method: 'POST', path: '/login' }, shadow: true },
};
const REQUESTS = [1, 2, 3].flatMap((host) =>
  [
    ['POST', '/login'],
    ['POST', '/login?a=1'],
    ['GET', '/caf%C3%A9?q="x"'],
    ['GET', '/'],
  ].map(([method, path]) => ({
    method,
    path,
    localAddress: `127.0.0.${host}`,
    headers: { 'user-agent': 'a "quoted" agent' },
  })),
);

async function sendAll(url, textOf) {
  for (const request of REQUESTS) await statusesOf(url, request);
  await expect.poll(() => textOf().match(/HTTP\/1\.1/g)?.length).toBe(REQUESTS.length);
}

async function expectReadWhole(text, format, ...flags) {
  const report = await jsonFrom('replay', policyOf(LIMITS), fileOf(text), ...flags);
  expect(report).toMatchObject({
    ...{ requests: 12, clients: 3, refused: 3, skipped: 0 },
    limits: { login: { requests: 6, refused: 3 } },
    input: { files: [{ format }] },
  });
  return report;
}

test("nginx's, in its default format and in one of our own", async () => {
  const own = `log_format own '$msec $host $remote_addr "$request" $status $request_time';`;
  const { url, folder } = await startNginx(
    (address) =>
      `${own} access_log default.log; access_log own.log own; server { listen ${address}; return 200; }`,
  );
  const textOf = (name) => readFileSync(join(folder, name), 'utf8');
  await sendAll(url, () => textOf('own.log'));
  await expectReadWhole(textOf('default.log'), 'combined');
  await expectReadWhole(textOf('own.log'), 'custom', '--format', own);
});

test("Caddy's, among its other messages", async () => {
  const folder = tempFolder({
    Caddyfile: '{\nadmin off\n}\n:0 {\nbind 127.0.0.1\nlog\nrespond ok\n}',
  });
  const env = { XDG_CONFIG_HOME: folder, XDG_DATA_HOME: folder };
  const caddy = start('caddy', ['run'], { cwd: folder, env });
  await expect.poll(() => caddy.stderr).toMatch(/serving initial/);
  const [, address] = /"actual_address":"([^"]+)"/.exec(caddy.stderr);
  await sendAll(`http://${address}`, () => caddy.stderr);
  await expectReadWhole(caddy.stderr, 'caddy');
});

test("HAProxy's, bare and in syslog's forms", async () => {
  const forms = ['raw', 'rfc3164', 'rfc5424'];
  const configOf = (port) => `defaults
      mode http
      timeout client 5s
    frontend web
      bind 127.0.0.1:${port}
      option httplog
      capture request header User-Agent len 40
      http-request return status 200
      ${forms.map((form) => `log stdout format ${form} local0`).join('\n')}\n`;
  const { url, haproxy } = await startHaproxy(configOf);
  const textOf = (start) => haproxy.lines.filter((line) => start.test(line)).join('\n');
  await sendAll(url, () => textOf(/^<\d+>1 /));
  for (const form of [/^\d/, /^<\d+>[A-Z]/, /^<\d+>1 /])
    await expectReadWhole(textOf(form), 'haproxy');
});

async function startHaproxy(configOf) {
  const port = randomPort();
  const env = { PATH: `${process.env.PATH}:/usr/sbin` };
  const haproxy = start('haproxy', ['-W', '-db', '-dR', '-f', fileOf(configOf(port))], { env });
  await expect.poll(() => haproxy.stderr).toMatch(/Loading success|ALERT/);
  if (/already in use/.test(haproxy.stderr)) return startHaproxy(configOf);
  expect(haproxy.stderr).not.toMatch(/ALERT/);
  return { haproxy, url: `http://127.0.0.1:${port}` };
}

test("the gateway's own, inside Docker's wrapper, gives its decisions again", async () => {
  const upstream = await startUpstream((_, response) => response.setHeader('x-used', '40').end());
  const limits = {
    priced: {
      rate: '1/day',
      burst: 12,
      costs: [{ match: { method: 'POST' }, cost: 5 }],
      ban: '1h',
    },
    settled: { rate: '1/day', burst: 300, by: 'global', cost: 10, settle: 'header:x-used' },
  };
  const gateway = await startGateway({ upstream: upstream.url, decisionLog: 'all', limits });
  for (const [i, request] of [...REQUESTS, ...REQUESTS].entries()) {
    await statusesOf(gateway.url, request);
    await expect.poll(() => gateway.logs(/^request$/).length, { interval: 5 }).toBe(i + 1);
  }
  const records = gateway.logs(/^request$/);
  const refusedBy = (name) =>
    records.filter((record) =>
      record.limits.some(({ limit, allowed }) => limit === name && !allowed),
    ).length;
  const lines = gateway.lines.map((line) => JSON.stringify({ log: `${line}\n`, stream: 'stdout' }));
  expect(Math.min(refusedBy('priced'), refusedBy('settled'))).toBeGreaterThan(0);
  expect(await jsonFrom('replay', gateway.file, fileOf(lines))).toMatchObject({
    requests: 24,
    refused: records.filter(({ allowed }) => !allowed).length,
    limits: {
      priced: { refused: refusedBy('priced') },
      settled: { refused: refusedBy('settled') },
    },
  });
});

describe('a decision log', () => {
  const BY_HEADER = { rate: '2/h', by: 'header:x-team' };
  const team = { headers: { 'x-team': 'red' } };

  async function logOf(policy, requests, handler) {
    const upstream = await startUpstream(handler);
    const gateway = await startGateway({ upstream: upstream.url, decisionLog: 'all', ...policy });
    const statuses = await requests(gateway.url);
    await expect.poll(() => gateway.logs(/^request$/)).toHaveLength(statuses.length);
    const refused = statuses.filter((status) => status >= 400).length;
    return { log: fileOf(gateway.lines), file: gateway.file, refused };
  }

  const fiveOf = (request) => (url) => statusesOf(url, ...Array(5).fill(request));

  test.each([
    [
      'an exemption by header',
      { exempt: { header: 'x-team' }, limits: { a: { rate: '1/h' } } },
      team,
      0,
    ],
    [
      'a method override',
      { limits: { a: { rate: '2/h', match: { method: 'DELETE' } } } },
      { method: 'POST', path: '/?_method=DELETE' },
      3,
    ],
    [
      'a path override',
      { limits: { a: { rate: '2/h', match: { path: '/a' } } } },
      { headers: { 'x-original-url': '/a' } },
      3,
    ],
    [
      'a bad body',
      { limits: { a: { rate: '9/h', by: 'body:a' } } },
      { method: 'POST', body: '{' },
      5,
    ],
  ])("gives the gateway's decisions under %s", async (_, policy, request, expected) => {
    const { log, file, refused } = await logOf(policy, fiveOf(request));
    expect([refused, (await jsonFrom('replay', file, log)).refused]).toEqual([expected, expected]);
  });

  test('settles a cost when the gateway did, and not when the response ended', async () => {
    const { log, file, refused } = await logOf(
      { limits: { a: { rate: '100/h', settle: 'header:x-used' } } },
      async (url) => {
        const slow = await fetch(url);
        await sleep(20);
        const later = await fiveOf('/')(url);
        await sleep(20);
        await slow.body.cancel();
        return [200, ...later];
      },
      (_, response) => response.writeHead(200, { 'x-used': 500 }).write('a'),
    );
    expect([refused, (await jsonFrom('replay', file, log)).refused]).toEqual([5, 5]);
  });

  test('takes edits to a limit by header, and says when it cannot', async () => {
    const { log } = await logOf({ limits: { a: BY_HEADER } }, fiveOf(team));
    const under = (limits) => jsonFrom('replay', policyOf(limits), log);
    expect((await under({ a: { ...BY_HEADER, cost: 2 } })).refused).toBe(4);
    expect((await under({ a: { ...BY_HEADER, match: { path: '/b' } } })).refused).toBe(0);
    expect((await under({ renamed: BY_HEADER })).limits.renamed.replayed).toBe(false);
    expect((await weirgate(['suggest', log, '--by', 'header:x-team'])).code).toBe(1);
  });
});

test.each([
  ['twice', {}, 2, /count twice/],
  ['from a proxy that is not the trusted one', { trustedProxies: '192.168.0.0/16' }, 1, /a proxy/],
])('a log that comes %s is an error', async (_, settings, copies, message) => {
  const from = (i) => (copies === 1 ? `${combined(i, '10.0.0.1')} "203.0.113.${i}"` : combined(i));
  const files = Array.from({ length: copies }, () =>
    fileOf(Array.from({ length: 30 }, (_, i) => from(i))),
  );
  const { stderr } = await weirgate(['replay', policyOf(LIMITS, settings), ...files]);
  expect(stderr).toMatch(message);
});
