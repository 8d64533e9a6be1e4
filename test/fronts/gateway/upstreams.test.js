import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { Agent, createServer } from 'node:http';
import { join } from 'node:path';
import { performance } from 'node:perf_hooks';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { loadPolicy } from '../../../src/config/load.ts';
import { Gateway } from '../../../src/fronts/gateway/gateway.ts';
import { memoryStore } from '../../../src/index.ts';
import { HttpServer } from '../../../src/transport/server.ts';
import { consumer } from '../../support/callers.js';
import { policyFile } from '../../support/files.js';
import { policyText, startGateway } from '../../support/gateway.js';
import { call, open, sendRaw, startUpstream, statusesOf } from '../../support/http.js';
import { repeat } from '../../support/limits.js';
import { startNginx } from '../../support/nginx.js';

const BURST = 1_000_000;
const COUNTING = { limits: { client: { rate: '1/30d', burst: BURST } } };
const charged = ({ headers }) => BURST - headers['x-ratelimit-remaining'];
const saying = (word) =>
  startUpstream((request, response) => request.resume().on('end', () => response.end(word)));

describe('a pool', () => {
  test('gives a request to the member with the fewest in flight', async () => {
    const [stuck, quick] = [await startUpstream(() => {}), await saying('quick')];
    const { url } = await startGateway({ upstream: [stuck.url, quick.url] });
    open(url).end();
    open(url).end();
    await expect.poll(() => [stuck.requests.length, quick.requests.length]).toEqual([1, 1]);
    await expect.poll(() => quick.requests[0].readableEnded).toBe(true);
    await repeat(20, () => call(url));
    expect(stuck.requests).toHaveLength(1);
  });

  test('leaves out a dead member, whatever the method, and takes it back', async () => {
    const [a, b] = [await saying('a'), await saying('b')];
    const gateway = await startGateway({ upstream: [a.url, b.url], ...COUNTING });
    const post = () => call(gateway.url, '/', { method: 'POST', body: 'x'.repeat(200_000) });
    a.stop();
    const answers = await repeat(6, post);
    expect([answers.map(({ text }) => text).join(''), charged(answers[5])]).toEqual(['bbbbbb', 6]);
    expect(gateway.logs(/takes no conn/)).toMatchObject([
      { upstream: a.url, code: 'ECONNREFUSED' },
    ]);

    a.server.listen(a.port, '127.0.0.1');
    await expect.poll(() => gateway.logs(/is back/).length).toBe(1);
    expect((await repeat(2, post)).map(({ text }) => text).sort()).toEqual(['a', 'b']);
  });

  test('that is all dead costs nothing', async () => {
    const [a, b] = [await saying('a'), await saying('b')];
    const { url } = await startGateway({ upstream: [a.url, b.url], ...COUNTING });
    a.stop();
    b.stop();
    expect(await statusesOf(url, '/', '/')).toEqual([502, 502]);
    await once(b.server.listen(b.port, '127.0.0.1'), 'listening');
    expect(charged(await call(url))).toBe(1);
  });
});

describe('when a reused connection closes', () => {
  /** Answers the first request of a connection, and drops the connection at the second. */
  async function setUp() {
    const bodies = [];
    const upstream = await startUpstream(async (request, response) => {
      bodies.push(await text(request));
      if (request.socket.used || request.url === '/fatal') request.socket.destroy();
      else response.end('ok');
      request.socket.used = true;
    });
    const { url } = await startGateway({ upstream: upstream.url, ...COUNTING });
    await call(url);
    return { url, bodies };
  }

  test.each([
    ['GET', '', 3],
    ['PUT', 'small', 3],
    ['PUT', 'x'.repeat(100_000), 2],
  ])(
    'an idempotent request is answered, and charged once (%s, case %#)',
    async (method, body, deliveries) => {
      const { url, bodies } = await setUp();
      const answer = await call(url, '/', { method, body });
      expect([answer.status, charged(answer), bodies.length, bodies.at(-1) === body]).toEqual([
        200,
        2,
        deliveries,
        true,
      ]);
    },
  );

  test('a POST is never sent again, and nothing is sent a third time', async () => {
    const { url, bodies } = await setUp();
    const answer = await call(url, '/fatal', { method: 'POST', body: 'once' });
    expect([answer.status, charged(answer), bodies]).toEqual([502, 2, ['', 'once']]);
    await call(url);
    expect([(await call(url, '/fatal')).status, bodies.length]).toEqual([502, 5]);
  });

  test('a POST does not risk one that has been idle for a second', async () => {
    const { url } = await setUp();
    await sleep(1000);
    expect((await call(url, '/', { method: 'POST', body: 'x' })).status).toBe(200);
  });
});

test('under load, ten reloads of nginx and the death of a member fail no GET, and double nothing', async () => {
  const members = await repeat(2, () =>
    startNginx(
      (address) =>
        `log_format ids $uri; access_log seen ids; server { listen ${address}; return 200 ok; }`,
    ),
  );
  const { url } = await startGateway({ upstream: members.map(({ url }) => url), ...COUNTING });
  const agent = new Agent({ keepAlive: true });
  const statuses = { GET: [], POST: [] };
  let [sent, isOver] = [0, false];
  const callers = Array.from({ length: 32 }, async (_, i) => {
    const method = i % 4 ? 'GET' : 'POST';
    while (!isOver)
      statuses[method].push((await call(url, `/${method}/${sent++}`, { method, agent })).status);
  });
  const afterMore = async () => {
    const from = sent;
    await expect.poll(() => sent - from, { interval: 10 }).toBeGreaterThan(300);
  };
  for (let reloads = 1; reloads <= 10; reloads++) {
    await afterMore();
    members[0].child.kill('SIGHUP');
    await expect.poll(() => members[0].stderr.match(/exited with code/g)?.length).toBe(reloads);
  }
  // A GET is sent again only once, so none may meet both the last reload and the death.
  await afterMore();
  process.kill(-members[1].child.pid, 'SIGKILL');
  await afterMore();
  isOver = true;
  await Promise.all(callers);

  expect(new Set(statuses.GET)).toEqual(new Set([200]));
  const posts = members.flatMap(({ folder }) =>
    readFileSync(join(folder, 'seen'), 'utf8').match(/\/POST.*/g),
  );
  expect([posts.length > 100, new Set(posts).size]).toEqual([true, posts.length]);
  expect(charged(await call(url))).toBe(sent + 1);
});

test('a name that moves is followed within a minute, and outlasts its resolver', async () => {
  const before = await saying('before');
  const after = createServer((_, response) => response.end('after'));
  await once(after.listen(before.port, '127.0.0.2'), 'listening');
  let answer = [null, [{ address: '127.0.0.1', family: 4 }]];
  const lookup = (_, __, done) => process.nextTick(done, ...answer);
  const policy = await loadPolicy(
    policyFile(policyText({ upstream: `http://api.test:${before.port}` })),
  );
  const gateway = new Gateway(policy, memoryStore(), {}, { lookup });
  const server = new HttpServer(undefined, gateway.handle.bind(gateway), {});
  const url = await server.listen(policy.listen);
  let now = performance.now();
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onTestFinished(async () => {
    clock.mockRestore();
    await server.drain(0);
    gateway.close();
    after.close();
  });
  const forAMinute = () =>
    repeat(60, async () => {
      now += 1000;
      return (await call(url)).text;
    });

  expect((await call(url)).text).toBe('before');
  answer = [null, [{ address: '127.0.0.2', family: 4 }]];
  expect((await forAMinute()).at(-1)).toBe('after');
  answer = [Object.assign(new Error('no answer'), { code: 'EAI_AGAIN' })];
  expect(new Set(await forAMinute())).toEqual(new Set(['after']));
});

describe('a path prefix', () => {
  async function setUp() {
    const upstream = await startUpstream((request, response) => response.end(request.url));
    return startGateway({
      trustedProxies: 1,
      routes: [
        { match: { path: '/reports/*' }, stripPrefix: '/reports', upstream: `${upstream.url}/v2/` },
        { stripPrefix: '/bare', upstream: upstream.url },
      ],
      upstream: `${upstream.url}/v1`,
    }).then(({ url }) => ({ url, upstream }));
  }

  test('is taken off and put on', async () => {
    const { url, upstream } = await setUp();
    const expected = {
      '/reports/7?a=/../b': '/v2/7?a=/../b',
      '//%52eports//A%2fb/': '/v2/A%2fb/',
      '/reports': '/v2',
      '/bare?x': '/?x',
      '/bare/\\host/x': '/host/x',
      '/barely/a..b': '/v1/barely/a..b',
    };
    for (const [path, seen] of Object.entries(expected))
      expect((await call(url, path)).text).toBe(seen);
    await call(url, '/bare', { headers: { 'x-original-url': '/other' } });
    expect(upstream.requests.at(-1).headers['x-original-url']).toBeUndefined();
  });

  test('cannot be climbed out of', async () => {
    const { url, upstream } = await setUp();
    for (const path of [
      '/../v1/login',
      '/%2e%2E/x',
      '/.%2e%2fx',
      '/a/..;/..;/x',
      '/a\\..\\..',
      '/%252e%252e/x',
      '/reports/../reports/7',
      '/bare/../x',
    ]) {
      expect((await call(url, path)).json().error.code, path).toBe('BAD_PATH');
    }
    expect(upstream.requests).toEqual([]);
  });
});

test("added headers replace the caller's, and a credential replaces all of its own", async () => {
  const upstream = await startUpstream();
  const { url } = await startGateway({
    upstream: {
      url: upstream.url,
      headers: { Authorization: 'Bearer theirs', 'X-Org': 'ours', Host: 'provider.test' },
    },
    consumers: consumer('ann'),
    unknownCallers: 'limit',
  });
  const headers = { 'x-api-key': 'ann-key', x_org: 'forged', accept: 'a' };
  expect(await statusesOf(url, { headers }, { method: 'TRACE' }, '/?_method=TRACE')).toEqual([
    200, 400, 400,
  ]);
  const [{ headers: seen }] = upstream.requests;
  expect(seen).toMatchObject({
    authorization: 'Bearer theirs',
    'x-org': 'ours',
    host: 'provider.test',
    accept: 'a',
  });
  expect([seen['x-api-key'], seen.x_org]).toEqual([undefined, undefined]);
});

describe('idleTimeout', () => {
  async function setUp(handler) {
    const upstream = await startUpstream(handler);
    const gateway = await startGateway({
      upstream: { url: upstream.url, idleTimeout: '300ms' },
      limits: { slots: { algorithm: 'concurrency', max: 1 } },
    });
    return { upstream, gateway, url: gateway.url };
  }

  test('ends a response that stalls, and frees its slot', async () => {
    const { url } = await setUp((request, response) =>
      response.writeHead(200, { 'content-length': 9 }).write(request.url.slice(1)),
    );
    expect((await call(url, '/')).status).toBe(504);
    await expect(call(url, '/part')).rejects.toThrow(/aborted/);
    expect((await call(url, '/')).status).toBe(504);
  });

  test('cuts a caller who never reads, and frees its slot', async () => {
    const { url, gateway } = await setUp((request, response) =>
      response.end(Buffer.alloc(request.url === '/' ? 2 ** 26 : 1)),
    );
    const [response] = await once(open(url).end(), 'response');
    response.on('error', () => {});
    await expect.poll(() => gateway.logs(/did not read/).length).toBe(1);
    expect((await call(url, '/small')).status).toBe(200);
  });

  test('spares a quiet event stream', async () => {
    const { url } = await setUp((_, response) => {
      response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
      setTimeout(() => response.end('data: late\n\n'), 1000);
    });
    expect((await call(url)).text).toBe('data: late\n\n');
  });

  test('spares a quiet WebSocket', async () => {
    const { url, upstream } = await setUp();
    new WebSocketServer({ server: upstream.server }).on('connection', (peer) =>
      setTimeout(() => peer.send('late'), 1000),
    );
    expect(`${(await once(new WebSocket(url), 'message'))[0]}`).toBe('late');
  });
});

describe("an upstream's connection", () => {
  test('serves twenty HEADs', async () => {
    const upstream = await startUpstream((_, response) =>
      response.writeHead(200, { 'content-length': 5 }).end(),
    );
    const { url } = await startGateway({ upstream: upstream.url });
    await repeat(20, () => call(url, '/', { method: 'HEAD' }));
    expect([upstream.requests.length, upstream.sockets.size]).toEqual([20, 1]);
  });

  test('does not pile up under uploads that each need a new one', async () => {
    const upstream = await startUpstream();
    const { url } = await startGateway({ upstream: upstream.url });
    await repeat(20, () => call(url, '/', { method: 'PUT', body: 'x'.repeat(70_000) }));
    await expect
      .poll(() => [...upstream.sockets].filter((socket) => !socket.destroyed).length)
      .toBe(1);
  });

  test('may carry a 100 Continue that nobody asked for', async () => {
    const upstream = await startUpstream((_, response) => {
      response.writeContinue();
      response.end('final');
    });
    expect((await call((await startGateway({ upstream: upstream.url })).url)).text).toBe('final');
  });

  test('is closed after a body that the upstream may leave unread', async () => {
    const upstream = await startUpstream();
    const { url } = await startGateway({ upstream: upstream.url });
    await sendRaw(
      url,
      'GET / HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-length: 1\r\ntransfer_encoding: chunked\r\n\r\nx',
    );
    expect(upstream.requests[0].headers.connection).toBe('close');
    expect(upstream.requests[0].headers.transfer_encoding).toBeUndefined();
  });
});

test('a connection that has carried no request is not left to hold a worker', async () => {
  const { server, sockets, port, url: upstream } = await startUpstream();
  const { url } = await startGateway({ upstream, limits: { client: { rate: '100/s' } } });
  await once(server.close(), 'close');
  expect((await call(url)).status).toBe(502);
  const [probe] = await once(server.listen(port, '127.0.0.1'), 'connection');
  await expect.poll(() => probe.destroyed, { timeout: 15_000 }).toBe(true);
  expect(sockets.size).toBe(1);
});
