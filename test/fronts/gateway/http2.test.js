import { execFile } from 'node:child_process';
import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { constants } from 'node:http2';
import { connect, createServer } from 'node:net';
import { text as textOf } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Flag, Frame, PREFACE } from '../../../src/transport/grpc/http2/frames.ts';
import { startShop } from '../../support/customers.js';
import { atOnce } from '../../support/fleet.js';
import { startGateway } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';
import { answerOf, connectHttp2, startHttp2Upstream } from '../../support/http2.js';

const run = promisify(execFile);
const digest = (bytes) => createHash('sha256').update(bytes).digest('hex');

async function setUp(upstreamVersion, handler, policy = {}, options = undefined) {
  const isHttp2 = upstreamVersion === 2;
  const upstream = await (isHttp2 ? startHttp2Upstream(handler, options) : startUpstream(handler));
  const settings = { url: upstream.url, protocol: isHttp2 ? 'http2' : 'http1', ...policy.upstream };
  const gateway = await startGateway({ quotaPath: '/quota', ...policy, upstream: settings });
  return { upstream, gateway, ...connectHttp2(gateway.url) };
}

describe.each([
  [2, 1],
  [1, 2],
  [2, 2],
])('from HTTP/%i to HTTP/%i', (from, to) => {
  const callerOf = (all) =>
    from === 2 ? all.call : (path, options) => call(all.gateway.url, path, options);

  test('bodies, repeated headers and trailers pass whole', async () => {
    const all = await setUp(to, (request, response) => {
      response.setHeader('set-cookie', ['a=1', 'b=2']);
      response.setHeader('x-seen', `${request.method} ${request.url} ${request.headers['x-name']}`);
      response.addTrailers({ 'x-sum': '7' });
      request.pipe(response.writeHead(201));
    });
    const body = randomBytes(3_000_000);
    for (const headers of [
      { 'content-length': body.length },
      from === 1 && { 'transfer-encoding': 'chunked' },
    ]) {
      const answer = await callerOf(all)('/a?b=%20', {
        method: 'PUT',
        body,
        headers: { 'x-name': 'ann', ...headers },
      });
      expect([answer.status, digest(answer.bytes), answer.trailers['x-sum']]).toEqual([
        201,
        digest(body),
        '7',
      ]);
      expect(answer.headers).toMatchObject({
        'set-cookie': ['a=1', 'b=2'],
        'x-seen': 'PUT /a?b=%20 ann',
        'x-ratelimit-limit': '1000',
      });
    }
  });

  test('answers without a body keep their length', async () => {
    const all = await setUp(to, ({ url }, response) =>
      response
        .writeHead(Number(url.slice(1)), url === '/204' ? {} : { 'content-length': 2 })
        .end('ok'),
    );
    for (const [method, status, length, text] of [
      ['HEAD', 200, '2', ''],
      ['GET', 304, '2', ''],
      ['GET', 204, undefined, ''],
      ['GET', 200, '2', 'ok'],
    ]) {
      const answer = await callerOf(all)(`/${status}`, { method });
      expect([answer.status, answer.headers['content-length'], answer.text]).toEqual([
        status,
        length,
        text,
      ]);
    }
  });

  test('limits read the body, settle from the answer, and refuse', async () => {
    const limits = { user: { rate: '10/h', by: 'body:user', settle: 'body:cost' } };
    const all = await setUp(
      to,
      (request, response) => request.resume().on('end', () => response.end('{"cost":10}')),
      { limits },
    );
    const statuses = [];
    for (const user of ['ann', 'ann', 'bob'])
      statuses.push(
        (await callerOf(all)('/', { method: 'POST', body: JSON.stringify({ user }) })).status,
      );
    expect(statuses).toEqual([200, 429, 200]);
  });

  test.each([
    ['an error', new Error('broken')],
    ['NO_ERROR', undefined],
  ])('an answer that breaks off with %s does not pass for a whole one', async (_, error) => {
    const all = await setUp(to, (_, response) =>
      response.write('half', () =>
        setTimeout(() => (response.stream ?? response).destroy(error), 20),
      ),
    );
    await expect(callerOf(all)('/')).rejects.toThrow();
  });

  test('an upstream that is slow to answer gives a 504', async () => {
    const all = await setUp(to, () => {}, { upstream: { timeout: '100ms' } });
    expect((await callerOf(all)('/')).status).toBe(504);
  });
});

test.each([1, 2])('an upload that is reset does not reach HTTP/%i as a whole one', async (to) => {
  const endings = [];
  const { open, upstream } = await setUp(to, (request) =>
    request
      .on('error', () => {})
      .on('close', () => endings.push(request.stream ? request.stream.rstCode : request.complete))
      .resume(),
  );
  const aborting = new AbortController();
  open('/', { method: 'POST', signal: aborting.signal }).write('half');
  await expect.poll(() => upstream.requests).toHaveLength(1);
  aborting.abort();
  await expect.poll(() => endings).toEqual([to === 2 ? constants.NGHTTP2_CANCEL : false]);
});

test('curl speaks HTTP/2 by prior knowledge, and finds a refusal in the middle of its upload', async () => {
  const { gateway } = await setUp(1, undefined, { limits: { client: { rate: '1/h' } } });
  const curl = async (more) =>
    (
      await run('sh', [
        '-c',
        `head -c 20000000 /dev/zero | curl -s --http2-prior-knowledge -o /dev/null -w '%{http_version} %{http_code}' ${more} ${gateway.url}`,
      ])
    ).stdout;
  expect([await curl(''), await curl('-T -')]).toEqual(['2 200', '2 429']);
});

describe('the spellings of HTTP/2', () => {
  const frame = (type, flags, id, payload = Buffer.alloc(0)) => {
    const head = Buffer.from([
      0,
      payload.length >> 8,
      payload.length & 255,
      type,
      flags,
      0,
      0,
      id >> 8,
      id & 255,
    ]);
    return Buffer.concat([head, Buffer.from(payload, 'latin1')]);
  };
  const literal = (text) => String.fromCharCode(text.length) + text;
  const block = (pairs) =>
    Buffer.from(
      pairs.map(([name, value]) => `\0${literal(name)}${literal(value)}`).join(''),
      'latin1',
    );
  const head = ({ method = 'POST', path = '/', authority = 'a.example' }, ...more) =>
    block([
      [':method', method],
      [':scheme', 'http'],
      [':path', path],
      [':authority', authority],
      ...more,
    ]);

  /** Sends frames as they are given, and waits until the gateway has acted on them all. */
  async function sendFrames({ url }, ...frames) {
    const socket = connect(new URL(url).port, '127.0.0.1').on('error', () => {});
    socket.write(
      Buffer.concat([
        Buffer.from(PREFACE),
        frame(Frame.settings, 0, 0),
        ...frames,
        frame(Frame.ping, 0, 0, 'all-done'),
      ]),
    );
    let received = '';
    for await (const piece of socket.iterator({ destroyOnReturn: false })) {
      received += piece.toString('latin1');
      if (received.includes('all-done')) break;
    }
    return socket.resume();
  }
  const request = (headers, body, id = 1) => [
    frame(Frame.headers, Flag.endHeaders | (body === undefined ? Flag.endStream : 0), id, headers),
    ...(body === undefined ? [] : [frame(Frame.data, Flag.endStream, id, Buffer.from(body))]),
  ];

  test('give an upstream of HTTP/1.1 no second request', async () => {
    const { gateway, upstream, call: send } = await setUp(1);
    const smuggled = 'GET /smuggled HTTP/1.1\r\nhost: a\r\n\r\n';
    const sockets = [];
    for (const [headers, body] of [
      [head({}, ['content-length', '0']), smuggled],
      [head({}, ['content-length', '1']), `x${smuggled}`],
      [head({}, ['content-length', '1'], ['content-length', '40']), `x${smuggled}`],
      [head({}, ['content-length', '+1']), `x${smuggled}`],
      [head({}, ['content-length', '90'])],
      [head({}, ['transfer-encoding', 'chunked']), `0\r\n\r\n${smuggled}`],
      [head({}, ['transfer_encoding', 'chunked'], ['content_length', '0']), `0\r\n\r\n${smuggled}`],
      [head({}, ['x', `y\r\n\r\n${smuggled}`])],
      [head({}, ['x', 'y\ncontent-length: 0']), smuggled],
      [head({}, ['x: y\r\ncontent-length', '0']), smuggled],
      [head({ path: '/ HTTP/1.1\r\n\r\nGET /smuggled' })],
      [head({ path: '/smuggled HTTP/1.1' })],
      [head({ method: 'GET /smuggled HTTP/1.1\r\nx:' })],
      [head({ authority: `a\r\n\r\n${smuggled}` })],
      [head({ method: 'GET' }), smuggled],
      [head({ path: '/smuggled' }, ['host', 'b.example'])],
      [head({ path: '/smuggled' }, ['host', 'a.example'], ['host', 'b.example'])],
      [head({ path: '/smuggled', authority: 'ann@a.example' })],
      [head({ path: 'http://b.example/smuggled' })],
      [head({ path: '/smuggled' }, ['connection', 'upgrade'], ['upgrade', 'websocket'])],
    ]) {
      sockets.push(await sendFrames(gateway, ...request(headers, body)));
      expect((await send('/honest')).text).toBe('ok');
    }
    expect(new Set(upstream.requests.map(({ url }) => url))).toEqual(new Set(['/', '/honest']));
    for (const socket of sockets) socket.destroy();
  });

  // Node's own server always ends such an answer with its head.
  test.each([
    ['HEAD', 200],
    ['GET', 304],
  ])('may end the answer to %s with status %i after its head', async (method, status) => {
    const fields = block([
      [':status', `${status}`],
      ['content-length', '5'],
    ]);
    const answer = [
      frame(Frame.headers, Flag.endHeaders, 1, fields),
      frame(Frame.data, Flag.endStream, 1),
    ];
    const server = createServer((socket) => {
      socket.on('error', () => {}).write(frame(Frame.settings, 0, 0));
      const startOfRequest = frame(Frame.headers, Flag.endHeaders | Flag.endStream, 1).subarray(3);
      socket.on(
        'data',
        (bytes) => bytes.includes(startOfRequest) && socket.write(Buffer.concat(answer)),
      );
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const url = `http://127.0.0.1:${server.address().port}`;
    const gateway = await startGateway({ upstream: { url, protocol: 'http2' } });
    expect((await call(gateway.url, '/', { method })).status).toBe(status);
  });

  test('are no way round a limit by host or by cookie', async () => {
    const limits = {
      site: { rate: '2/h', by: 'host', match: { path: '/site' } },
      user: { rate: '1/h', by: 'cookie:id', match: { path: '/user' } },
    };
    const { upstream, call: send } = await setUp(1, undefined, { limits });
    const statuses = [];
    for (const [path, headers] of [
      ['/site', { ':authority': 'a.example' }],
      ['/site', { host: 'A.example' }],
      ['/site', { ':authority': 'a.example:80' }],
      ['/site', { ':authority': 'b.example', host: 'a.example' }],
      ['/user', { cookie: ['x=1', 'id=ann'] }],
      ['/user', { cookie: ['id=ann; y=2', 'z=3'] }],
    ])
      statuses.push((await send(path, { headers })).status);
    expect(statuses).toEqual([200, 200, 429, 400, 200, 429]);
    expect(upstream.requests.at(-1).rawHeaders).toContain('x=1; id=ann');
  });

  test('of opening and resetting streams are charged', async () => {
    const { gateway, call: send } = await setUp(1, undefined, {
      limits: { client: { rate: '300/day' } },
    });
    const pairs = Array.from({ length: 300 }, (_, i) => [
      ...request(head({ method: 'GET' }), undefined, 2 * i + 1),
      frame(Frame.reset, 0, 2 * i + 1, Buffer.from([0, 0, 0, 8])),
    ]);
    const socket = await sendFrames(gateway, ...pairs.flat());
    expect((await send('/')).status).toBe(429);
    socket.destroy();
  });

  test('that are reset before they go upstream are not billed', async () => {
    const upstream = await startUpstream();
    const shop = await startShop(upstream, { limits: { calls: { rate: '9/day', by: 'tenant' } } });
    const { key } = await shop.signUp('ann');
    const opened = request(head({ method: 'GET' }, ['x-api-key', key]), undefined, 1);
    const socket = await sendFrames(shop, ...opened, frame(Frame.reset, 0, 1, '\0\0\0\x08'));
    expect((await shop.send(key)).headers['x-ratelimit-remaining']).toBe('7');
    expect(upstream.requests).toHaveLength(1);
    const { usage } = await shop.api('GET /api/usage');
    expect(usage).toMatchObject([{ allowed: 1, tokens: { calls: 1 } }]);
    socket.destroy();
  });

  test('that are reset while the upstream is connecting are not billed', async () => {
    const sockets = [];
    const silent = createServer((socket) => sockets.push(socket.on('error', () => {}).resume()));
    await once(silent.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void silent.close());
    const shop = await startShop(
      { url: `https://127.0.0.1:${silent.address().port}` },
      { limits: { calls: { rate: '9/day', by: 'tenant' } } },
    );
    const { key } = await shop.signUp('ann');
    const billed = async () =>
      (await shop.api('GET /api/usage')).usage.map((row) => row.allowed + (row.tokens.calls ?? 0));
    const stream = connectHttp2(shop.url).open('/', { headers: { 'x-api-key': key } });
    await expect.poll(() => sockets).toHaveLength(1);
    expect(await billed()).toEqual([2]);
    stream.close(constants.NGHTTP2_CANCEL);
    await expect.poll(async () => (await billed()).filter(Boolean)).toEqual([]);
  });

  const JSON_TEXT = '{"user":"ann"}';
  const widened = (zeros) => JSON_TEXT.replace(/./g, `${'\0'.repeat(zeros)}$&`);
  test.each([
    ['UTF-8', JSON_TEXT],
    ['UTF-16', widened(1)],
    ['UTF-32', widened(3)],
    ['UTF-32 with its mark', `\0\0\xfe\xff${widened(3)}`],
  ])("that call JSON in %s gRPC's do not hide it from a limit", async (_, text) => {
    const bodies = [];
    const { call: send } = await setUp(2, async (request, response) =>
      response.end(`${bodies.push(await textOf(request).catch(() => ''))}`),
    );
    await expect(
      send('/', {
        method: 'POST',
        body: Buffer.from(text, 'latin1'),
        headers: { 'content-type': 'application/grpc+json' },
      }),
    ).rejects.toThrow();
    expect(bodies.join('')).toBe('');
  });
});

describe('the budgets', () => {
  test('count each stream as a connection, and another client is still served', async () => {
    const { gateway, open } = await setUp(
      1,
      ({ url }, response) => url === '/quick' && response.end('ok'),
      { maxConnections: 30 },
    );
    const answers = Array.from({ length: 60 }, () => answerOf(open('/slow')).catch(() => ({})));
    expect((await Promise.race(answers)).json().error.code).toBe('TOO_MANY_CONNECTIONS');
    expect((await call(gateway.url, '/quick', { localAddress: '127.0.0.2' })).text).toBe('ok');
  });

  test.each([1, 2])('count what waits for a caller who does not read, from HTTP/%i', async (to) => {
    const { gateway, open } = await setUp(
      to,
      (_, response) => response.end(Buffer.alloc(4e6)),
      {
        maxBuffered: '256KiB',
      },
      { maxSessionMemory: 1000 },
    );
    const streams = Array.from({ length: 40 }, () => open('/').pause());
    await expect.poll(() => streams.filter(({ rstCode }) => rstCode).length).toBeGreaterThan(20);
    await expect.poll(() => gateway.lines.join()).toContain('maxBuffered');
  });
});

describe('an upstream of HTTP/2', () => {
  test('gets no more streams on a connection than it allows', async () => {
    const waiting = [];
    const answerAll = (_, response) =>
      waiting.push(response) === 10 && waiting.map((each) => each.end('ok'));
    const { upstream, call: send } = await setUp(
      2,
      answerAll,
      {},
      { settings: { maxConcurrentStreams: 4 } },
    );
    expect((await atOnce(10, () => send('/'))).map(({ text }) => text)).toEqual(
      Array(10).fill('ok'),
    );
    expect(upstream.sessions).toHaveLength(3);
  });

  test('has its trailers passed on after a body of stated length', async () => {
    const { call: send } = await setUp(2, (_, response) => {
      response.addTrailers({ 'x-sum': '7' });
      response.writeHead(200, { 'content-length': 2 }).end('ok');
    });
    expect(await send('/')).toMatchObject({ text: 'ok', trailers: { 'x-sum': '7' } });
  });

  test('gets a request again that it refused, with its body', async () => {
    let count = 0;
    const { call: send } = await setUp(2, (request, response) =>
      count++ === 0
        ? request.stream.close(constants.NGHTTP2_REFUSED_STREAM)
        : request.pipe(response),
    );
    expect((await send('/', { method: 'POST', body: 'once' })).text).toBe('once');
  });

  test('loses no request when it sends GOAWAY again and again', async () => {
    let count = 0;
    const { call: send, upstream } = await setUp(2, (request, response) => {
      if (++count % 40 === 0) request.stream.session.close();
      request.pipe(response);
    });
    const texts = await atOnce(8, async (caller) => {
      const got = [];
      for (let i = 0; i < 50; i++)
        got.push((await send('/', { method: 'POST', body: `${caller}` })).text);
      return [...new Set(got)].join();
    });
    expect(texts).toEqual(['0', '1', '2', '3', '4', '5', '6', '7']);
    expect([count, upstream.sessions.length > 5]).toEqual([400, true]);
  });

  test('that turns out to speak only HTTP/1.1 gives a 502, and is sent nothing of the request', async () => {
    const {
      call: send,
      upstream,
      gateway,
    } = await setUp(1, undefined, { upstream: { protocol: 'http2' } });
    expect([(await send('/')).status, upstream.requests]).toEqual([502, []]);
    await expect.poll(() => gateway.lines.join()).toContain('HTTP/2');
  });
});

test('a stop lets a running stream finish, and tells its caller to go elsewhere', async () => {
  const {
    gateway,
    upstream,
    session,
    call: send,
  } = await setUp(1, (request, response) => request.once('go', () => response.end('late')));
  const answer = send('/');
  await expect.poll(() => upstream.requests).toHaveLength(1);
  const stopped = gateway.stop();
  await once(session, 'goaway');
  upstream.requests[0].emit('go');
  expect((await answer).text).toBe('late');
  await stopped;
});
