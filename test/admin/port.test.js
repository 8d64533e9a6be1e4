import { spawnSync } from 'node:child_process';
import { describe, expect, test } from 'vitest';
import { guardApi } from '../../src/admin/guard.ts';
import { parseAddress } from '../../src/http/address.ts';
import { faultOf, perDay, startNode } from '../support/admin.js';
import { policyFile } from '../support/files.js';
import { policyText } from '../support/gateway.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import { serve, weirgate } from '../support/processes.js';

const bearing = (token, path = '/api/status') => ({
  path,
  headers: { authorization: `Bearer ${token}` },
});
const withToken = (token) => ({ admin: { listen: '127.0.0.1:0', token } });

test('status, top lists and metrics tell what the gateway did', async () => {
  const upstream = await startUpstream((_, response) => response.setHeader('x-cost', 40).end());
  const node = await startNode({
    upstream: upstream.url,
    limits: {
      client: perDay(2),
      trial: perDay(1, { shadow: true }),
      all: { rate: '1000/month', algorithm: 'fixed-window', by: 'global', cost: 5 },
      words: perDay(1000, { by: 'consumer', settle: 'header:x-cost', plans: { Pro: 'unlimited' } }),
    },
  });
  expect(await node.send(5, { 'x-forwarded-for': '192.0.2.1' })).toEqual([200, 200, 429, 429, 429]);
  await node.send(1, { 'x-forwarded-for': '192.0.2.2' });

  const status = await node.get('/api/status');
  expect(status).toMatchObject({
    node: { workers: 1 },
    store: { kind: 'memory', degraded: false, nodes: 1, calls: 0, errors: 0 },
    requests: { allowed: 3, refused: 3 },
    limits: [
      { name: 'client', summary: '1/day, burst 2', by: ['ip'], allowed: 3, refused: 3 },
      { name: 'trial', shadow: true, refused: 4, globalFill: null },
      { name: 'all', algorithm: 'fixed-window', summary: '1000/month', globalFill: 0.985 },
      { name: 'words', plans: ['pro'] },
    ],
  });
  expect(status.limits[0].fill).toEqual([4, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0]);

  expect(await node.get('/api/top?limit=client')).toEqual({
    windowSeconds: 300,
    refused: [{ limit: 'client', key: '192.0.2.1', count: 3 }],
    wouldRefuse: [],
    turnedAway: [],
    heaviest: [
      { limit: 'client', key: '192.0.2.1', count: 2 },
      { limit: 'client', key: '192.0.2.2', count: 1 },
    ],
  });
  expect((await node.get('/api/top?count=1')).heaviest).toEqual([
    { limit: 'words', key: '@192.0.2.1', count: 80 },
  ]);
  expect(await statusesOf(node.admin, '/api/top?count=0', '/api/top?limit=x')).toEqual([400, 404]);

  const { text } = await call(node.admin, '/metrics');
  expect(text).toContain('weirgate_requests_total{outcome="refused"} 3');
  const check = spawnSync('promtool', ['check', 'metrics'], { input: text, encoding: 'utf8' });
  expect([check.status, check.stderr]).toEqual([0, '']);
});

test('it serves under forwardAuth too, and follows a reload', async () => {
  const node = await startNode({ forwardAuth: 'caddy', limits: { old: perDay(1) } });
  await node.send(2, { 'x-forwarded-method': 'GET', 'x-forwarded-uri': '/' });
  expect((await node.get('/api/top')).refused).toMatchObject([{ limit: 'old', count: 1 }]);
  await node.reload({ limits: { new: { rate: '5/10s', queue: 2 } } });
  expect((await node.get('/api/status')).limits).toMatchObject([{ summary: '5/10s, queue 2' }]);
  expect((await node.get('/api/top')).refused).toEqual([]);
  await node.reload({ limits: 'none' });
  const { text } = await call(node.admin, '/metrics');
  expect(text).toContain('weirgate_reloads_total{outcome="succeeded"} 1');
  expect(text).toContain('weirgate_reloads_total{outcome="failed"} 1');
});

test('it is healthy but not ready while the gateway drains', async () => {
  const held = [];
  const upstream = await startUpstream((_, response) => held.push(response));
  const node = await startNode({ upstream: upstream.url });
  const health = () => statusesOf(node.admin, '/healthz', '/readyz');
  expect(await health()).toEqual([200, 200]);
  const inFlight = call(node.url);
  await expect.poll(() => held.length).toBe(1);
  const stopping = node.stop();
  await expect.poll(health).toEqual([200, 503]);
  held[0].end();
  expect((await inFlight).status).toBe(200);
  await stopping;
});

test("--admin moves the port and keeps the file's token, and a bad one stops the start", async () => {
  const { url, port } = await startUpstream();
  const admin = { listen: `127.0.0.1:${port}`, token: 'sesame' };
  const file = policyFile(policyText({ upstream: url, admin }));
  const gateway = await serve([file, '--admin', '127.0.0.1:0']);
  const moved = gateway.logs(/^listening/)[0].admin;
  expect(await statusesOf(moved, '/api/status', bearing('sesame'))).toEqual([401, 200]);

  const [busy, misspelt] = await Promise.all([
    weirgate(['serve', file, '--state', 'none']),
    weirgate(['serve', file, '--admin', 'here']),
  ]);
  expect(busy).toMatchObject({ code: 1, stderr: expect.stringContaining('already in use') });
  expect(misspelt).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('--admin: must be a port'),
  });
});

describe('guards', () => {
  test('a token guards all but metrics, health and static files, and changes on reload', async () => {
    const node = await startNode(withToken('first'));
    const statuses = (...calls) => statusesOf(node.admin, ...calls);
    expect(await statuses('/metrics', '/healthz', '/readyz')).toEqual([200, 200, 200]);
    const guarded = ['/api/top', '/api/keys/reset', '/nothing', '/../cli/main.js', '/metrics/'];
    expect(await statuses(...guarded)).toEqual([401, 401, 401, 401, 401]);
    const admitted = guarded.map((path) => bearing('first', path));
    expect(await statuses(...admitted)).toEqual([200, 405, 404, 404, 404]);
    expect(await statuses(bearing('firs'), bearing('first1'))).toEqual([401, 401]);
    const proxied = { ...bearing('first').headers, host: 'ops.example', forwarded: 'for=_a' };
    expect(await statuses({ path: '/api/status', headers: proxied })).toEqual([200]);

    await node.reload(withToken('second'));
    expect(await statuses(bearing('first'), bearing('second'))).toEqual([401, 200]);
    await node.reload({ admin: undefined });
    expect(await statuses('/api/status', bearing('second'))).toEqual([401, 200]);
    await expect.poll(() => node.logs(/need a restart/)[0]?.settings).toEqual(['admin.listen']);
    expect(node.lines.join()).not.toMatch(/first|second/);
  });

  test('without a token, only a loopback peer is served', () => {
    const from = (address) => () => guardApi({ peer: parseAddress(address), headers: {} });
    for (const local of ['127.0.0.1', '::1', '::ffff:127.0.0.1']) expect(from(local)).not.toThrow();
    for (const other of ['10.0.0.1', '::ffff:192.0.2.1', 'fe80::1', '']) {
      expect(from(other)).toThrow('only this machine');
    }
  });

  test('proxies, other sites and rebound names are turned away', async () => {
    const node = await startNode();
    const codeOf = async (headers, path = '/api/status') => {
      const answer = await call(node.admin, path, { headers });
      return answer.status === 200 ? 'served' : faultOf(answer).join(' ');
    };
    for (const [headers, expected] of [
      [{ 'x-forwarded-for': '127.0.0.1' }, '403 LOOPBACK_ONLY'],
      [{ forwarded: 'for=192.0.2.1' }, '403 LOOPBACK_ONLY'],
      [{ host: 'rebound.example:9090' }, '403 UNTRUSTED_HOST'],
      [{ host: 'localhost.example' }, '403 UNTRUSTED_HOST'],
      [{ origin: 'http://other.example' }, '403 CROSS_SITE'],
      [{ origin: 'http://127.0.0.1:1' }, '403 CROSS_SITE'],
      [{ origin: 'null' }, '403 CROSS_SITE'],
      [{ 'sec-fetch-site': 'same-site' }, '403 CROSS_SITE'],
      [{ origin: node.admin }, 'served'],
      [{ host: 'localhost:9090', 'sec-fetch-site': 'same-origin' }, 'served'],
      [{ host: '[::1]:9090' }, 'served'],
    ]) {
      expect([headers, await codeOf(headers)]).toEqual([headers, expected]);
    }

    const byName = (headers) => codeOf({ host: 'weirgate:9090', ...headers }, '/metrics');
    expect(await byName({ 'user-agent': 'Prometheus/2.53.0' })).toBe('served');
    expect(await byName({ 'accept-language': '*', 'sec-fetch-mode': 'cors' })).toBe('served');
    expect(await byName({ 'user-agent': 'Mozilla/5.0' })).toBe('403 UNTRUSTED_HOST');
    expect(await byName({ 'user-agent': 'x', 'accept-language': '' })).toBe('403 UNTRUSTED_HOST');

    const { headers } = await call(node.admin, '/api/keys/reset', {
      method: 'OPTIONS',
      headers: { origin: 'http://other.example', 'access-control-request-method': 'POST' },
    });
    expect(Object.keys(headers).filter((name) => name.startsWith('access-control'))).toEqual([]);
    expect(headers['content-security-policy']).toContain("frame-ancestors 'none'");
  });

  test('a bad body is refused, and never repeated', async () => {
    const node = await startNode();
    const sent = async (action, body, type = 'application/json') => {
      const answer = await call(node.admin, `/api/keys/${action}`, {
        method: 'POST',
        headers: { 'content-type': type },
        body: typeof body === 'string' ? body : JSON.stringify(body),
      });
      expect(answer.text).not.toContain('hush');
      return faultOf(answer).join(' ');
    };
    const key = { limit: 'client', key: '192.0.2.1' };
    expect(await sent('reset', key, 'text/plain')).toBe('415 NOT_JSON');
    expect(await sent('lookup', { key: 'hush'.repeat(5000) })).toBe('413 BODY_TOO_LARGE');
    for (const body of ['{"key": hush', 'null', [], {}, { key: 5 }, { ...key, hush: 1 }]) {
      expect(await sent('lookup', body)).toBe('400 BAD_REQUEST');
    }
    for (const tokens of [undefined, 0, -1, 1.5, '1', 1e13]) {
      expect(await sent('top-up', { ...key, tokens })).toBe('400 BAD_REQUEST');
    }
    expect(await sent('reset', { key: 'hush' })).toBe('400 BAD_REQUEST');
    expect(await sent('reset', { ...key, key: 'hush' })).toBe('400 NOT_A_KEY');
    expect(await sent('reset', { ...key, limit: 'hush' })).toBe('404 UNKNOWN_LIMIT');
    expect(await sent('reset', { ...key, plan: 'hush' })).toBe('404 UNKNOWN_PLAN');
  });
});
