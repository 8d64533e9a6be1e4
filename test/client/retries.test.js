import { getEventListeners } from 'node:events';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import * as undici from 'undici';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createFetch } from '../../src/client.ts';
import { atOnce } from '../support/fleet.js';
import { startUpstream } from '../support/http.js';

/** Gives these answers in turn and then 200s. Each is a status and headers, or `drop`. */
async function serverOf(...answers) {
  const seen = [];
  const server = await startUpstream(async (request, response) => {
    const [status = 200, headers] = [answers.shift()].flat();
    seen.push({ at: performance.now(), url: request.url, body: await text(request) });
    if (status === 'drop') request.socket.destroy();
    else response.writeHead(status, headers).end(`${status}`);
  });
  return Object.assign(server, { seen });
}

function clientOf(options) {
  const delays = [];
  const onRetry = ({ delayMs }) => delays.push(Math.round(delayMs));
  const fetch = createFetch({ baseDelay: 20, random: () => 0.5, onRetry, ...options });
  return Object.assign(fetch, { delays });
}

const date = 'Tue, 01 Jan 2002 00:00:00 GMT';

test.each([
  [{ 'retry-after': '0' }, 10],
  [{ 'retry-after': '1', 'x-ratelimit-reset': '9' }, 1010],
  [{ 'retry-after': 'Tue, 01 Jan 2002 00:00:03 GMT', date }, 3010],
  [{ 'retry-after': 'Mon, 31 Dec 2001 00:00:00 GMT', date }, 10],
  [{ 'retry-after': 'soon' }, 10],
  [{ 'retry-after': '1', 'retry-after-ms': '120' }, 130],
  [{ 'x-ratelimit-remaining-tokens': '0', 'x-ratelimit-reset-tokens': '150ms' }, 160],
  [{ 'x-ratelimit-reset': '0.1', age: '1' }, 110],
  [{ 'x-ratelimit-reset': '3000', 'x-ratelimit-remaining': '4000' }, 10],
  [{ 'retry-after': 'soon', 'x-ratelimit-reset': '0.2' }, 210],
])('after a 429 with %j it waits %d ms, and never less', async (headers, delayMs) => {
  const [{ url, seen }, fetch] = [await serverOf([429, headers]), clientOf()];
  expect((await fetch(url)).status).toBe(200);
  expect(fetch.delays).toEqual([delayMs]);
  expect(seen[1].at - seen[0].at).toBeGreaterThanOrEqual(delayMs);
});

test('out of retries, or told to wait too long, it returns the last response', async () => {
  const fetch = clientOf({ retries: 3 });
  const { url } = await serverOf(429, 503, 429, 429, [429, { 'retry-after': '2592000' }]);
  expect(await (await fetch(url)).text()).toBe('429');
  expect(await (await fetch(url)).text()).toBe('429');
  expect(fetch.delays).toEqual([10, 20, 40]);
});

test.each([30 * 86_400, 60])(
  'an abort ends a wait of %d s, and leaves no timer',
  async (seconds) => {
    const { url, seen } = await serverOf(...[503, 429].map((s) => [s, { 'retry-after': seconds }]));
    const [set, clear] = ['setTimeout', 'clearTimeout'].map((name) => vi.spyOn(globalThis, name));
    onTestFinished(() => vi.restoreAllMocks());
    const fetch = clientOf({ maxDelay: '40day' });
    const caller = new AbortController();
    const { signal } = caller;
    const calls = [fetch(url, { signal }), fetch(new Request(url, { signal }))];
    await expect.poll(() => fetch.delays.length).toBe(2);
    calls.push(fetch(url, { signal }));
    caller.abort('enough');
    expect((await Promise.allSettled(calls)).map(({ reason }) => reason)).toEqual(
      Array(3).fill('enough'),
    );
    const long = set.mock.results.filter((_, i) => set.mock.calls[i][1] > 50_000);
    expect(long.length).toBeGreaterThan(1);
    for (const { value } of long) expect(clear).toHaveBeenCalledWith(value);
    expect(seen).toHaveLength(2);
  },
);

test.each([
  ['POST', 429, 2],
  ['POST', 503, 1],
  ['PATCH', 'drop', 1],
  ['put', 503, 2],
  ['DELETE', 'drop', 2],
  ['GET', 500, 1],
  ['POST', 529, 2],
  ['GET', 403, 1],
  ['GET', [403, { 'x-ratelimit-remaining': '12', 'x-ratelimit-reset': '1' }], 1],
  ['POST', [403, { 'retry-after': '0' }], 2],
  ['POST', [403, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '0.1' }], 2],
  ['GET', [429, { 'x-should-retry': 'false' }], 1],
])('%s that meets %j is sent %d times', async (method, answer, times) => {
  const { url, seen } = await serverOf(answer);
  await clientOf()(url, { method }).catch(() => {});
  expect(seen).toHaveLength(times);
});

test('every body but a stream is sent again, as it was when the call was made', async () => {
  const [bytes, form, params] = [Buffer.from('a=1'), new FormData(), new URLSearchParams('a=1')];
  form.set('field', 'a=1');
  const fetch = clientOf();
  const servers = await atOnce(6, () => serverOf(429));
  const post = (i, body) => fetch(servers[i].url, { method: 'POST', body, duplex: 'half' });
  const calls = ['a=1', bytes, form, params, Readable.from(['a=1'])].map((body, i) =>
    post(i, body),
  );
  calls.push(fetch(new Request(servers[5].url, { method: 'POST', body: 'a=1' })));
  bytes.fill(0);
  form.delete('field');
  params.set('a', '2');
  expect((await Promise.all(calls)).map(({ status }) => status)).toEqual([
    200, 200, 200, 200, 429, 200,
  ]);
  for (const { seen } of servers) expect(seen.at(-1).body).toContain('a=1');
});

test('a Request with a stream is sent as it flows, and once', async () => {
  const server = await startUpstream((request, response) =>
    request.once('data', () => response.writeHead(429).end()),
  );
  const body = new ReadableStream({ start: (stream) => stream.enqueue(Buffer.from('unending')) });
  const request = new Request(server.url, { method: 'POST', body, duplex: 'half' });
  expect((await clientOf()(request)).status).toBe(429);
  expect(server.requests).toHaveLength(1);
});

test('a POST that was redirected is not carried out twice', async () => {
  const { url, seen } = await serverOf([303, { location: '/receipt' }], 429);
  expect((await clientOf()(url, { method: 'POST' })).status).toBe(429);
  expect(seen).toHaveLength(2);
});

test("another origin's quota holds up nothing", async () => {
  const other = await serverOf([200, { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': 3000 }]);
  const [{ url }, fetch] = [
    await serverOf([302, { location: other.url }]),
    clientOf({ maxDelay: '1h' }),
  ];
  await fetch(url);
  expect((await fetch(url)).status).toBe(200);
});

test("an abort reaches a Request's body, and cuts a slow hook short", async () => {
  const endless = await startUpstream((_, response) => response.write('more'));
  const caller = new AbortController();
  const request = new Request(endless.url, { signal: caller.signal });
  const reading = (await clientOf()(request)).text();
  const onRetry = vi.fn(() => new Promise(() => {}));
  const hooked = clientOf({ onRetry })((await serverOf(429)).url, { signal: caller.signal });
  await expect.poll(() => onRetry).toHaveBeenCalled();
  gc();
  caller.abort();
  await Promise.all([reading, hooked].map((call) => expect(call).rejects.toThrow(/abort/)));
  expect(request.signal.aborted).toBe(true);
});

test('inherited options, a referrer and a foreign Request arrive as with plain fetch', async () => {
  const { url, requests } = await serverOf();
  await clientOf()(url, Object.create({ method: 'DELETE' }));
  await clientOf()(new Request(url, { method: 'PUT', body: 'a', referrer: `${url}/from` }));
  await clientOf({ fetch: undici.fetch })(new undici.Request(url, { method: 'PATCH', body: 'a' }));
  expect(requests.map(({ method }) => method)).toEqual(['DELETE', 'PUT', 'PATCH']);
  expect(requests[1].headers.referer).toBe(`${url}/from`);
});

test('wrong arguments fail at once', async () => {
  const [{ url }, fetch] = [await serverOf(), clientOf()];
  await expect(fetch('no url')).rejects.toThrow(TypeError);
  await expect(fetch(url, { body: 'on a GET' })).rejects.toThrow(TypeError);
  await expect(fetch('htp://typo')).rejects.toThrow(TypeError);
  await expect(fetch(url, { integrity: 'sha256-AAAA' })).rejects.toThrow(TypeError);
  expect(fetch.delays).toEqual([]);
  expect(() => createFetch({ retry: 3 })).toThrow('"retry" is not an option');
  expect(() => createFetch({ baseDelay: '5' })).toThrow(/baseDelay: .*unit/);
  expect(() => createFetch({ burst: 5 })).toThrow(/rate: is required/);
});

test('a discarded response lets go of its connection', async () => {
  const server = await startUpstream((_, response) => {
    if (server.requests.length > 1) response.end();
    else response.writeHead(429).write('a body that never ends');
  });
  await clientOf()(server.url);
  await expect.poll(() => server.requests[0].socket.destroyed).toBe(true);
});

test('the budget keeps retries from multiplying an outage', async () => {
  const { url, requests } = await startUpstream((_, response) => response.writeHead(503).end());
  const [fetch, began] = [clientOf(), performance.now()];
  await atOnce(100, () => fetch(url));
  const refilled = (performance.now() - began) / 1000;
  expect(requests.length).toBeGreaterThanOrEqual(100 + 19 + 10);
  expect(requests.length).toBeLessThanOrEqual(100 + 20 + 10 + refilled);
});

test('many waits share one listener on a signal', async () => {
  const { url } = await serverOf();
  const [fetch, caller] = [clientOf({ rate: '1/h' }), new AbortController()];
  await fetch(url);
  const calls = Array.from({ length: 5000 }, () =>
    fetch(url, { signal: caller.signal }).catch(() => 'aborted'),
  );
  expect(getEventListeners(caller.signal, 'abort')).toHaveLength(1);
  caller.abort();
  expect(new Set(await Promise.all(calls))).toEqual(new Set(['aborted']));
});

test('after Retry-After: 61, calls are refused locally', async () => {
  const [{ url, seen }, fetch] = [await serverOf([429, { 'retry-after': '61' }]), clientOf()];
  expect((await fetch(url)).headers.has('x-weirgate-local')).toBe(false);
  const responses = await atOnce(100, (i) => fetch(`${url}/${i}`));
  expect(new Set(responses.map(({ status }) => status))).toEqual(new Set([429]));
  expect(seen).toHaveLength(1);
  expect(responses[7].url).toBe(`${url}/7`);
  expect(responses[7].headers.get('x-weirgate-local')).toBe('true');
  expect((await responses[7].json()).error.code).toBe('RATE_LIMIT_EXCEEDED');
});

test.each([
  ['is the global fetch', (client) => client],
  ['is wrapped by the global fetch', (client) => (input, init) => client(input, init)],
])('a client that %s sends each attempt once', async (_, wrap) => {
  onTestFinished(() => vi.unstubAllGlobals());
  const [{ url, seen }, client] = [await serverOf(429), clientOf({ rate: '1/20ms' })];
  vi.stubGlobal('fetch', wrap(client));
  expect((await fetch(url)).status).toBe(200);
  const wrapped = fetch;
  if (wrapped === client) vi.stubGlobal('fetch', async (input) => wrapped(await input));
  expect((await fetch(url)).status).toBe(200);
  expect(seen).toHaveLength(3);
});

test('a mock that replaces the global fetch later is used', async () => {
  onTestFinished(() => vi.unstubAllGlobals());
  const [{ url }, client] = [await serverOf(), clientOf()];
  vi.stubGlobal('fetch', async () => new Response('mocked'));
  expect(await (await client(url)).text()).toBe('mocked');
});
