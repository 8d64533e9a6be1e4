import { once } from 'node:events';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { parse, parseAllDocuments, stringify } from 'yaml';
import {
  answersOf,
  HOLDER,
  ORIGIN,
  randomPolicy,
  randomQueues,
  randomRequest,
} from '../fronts/random-traffic.js';
import { consumer } from '../support/callers.js';
import { readProjectFile } from '../support/files.js';
import { startGateway } from '../support/gateway.js';
import { call, open, rawSocket, startUpstream, statusesOf } from '../support/http.js';
import { budget, messages } from '../support/llm.js';
import { run } from '../support/processes.js';
import { answerTo, provider } from '../support/provider.js';
import { seededDraws } from '../support/random.js';
import { expectLoginsLimited } from '../support/recipes.js';
import { startProcessingEnvoy } from './envoy.js';

const startProcessor = (policy) =>
  startGateway({ listen: undefined, extProc: '127.0.0.1:0', ...policy });

async function behindEnvoy(policy, upstream, edit) {
  const limiter = await startProcessor(policy);
  return {
    limiter,
    upstream,
    ...(await startProcessingEnvoy(limiter.extProc, upstream.port, edit)),
  };
}

/** An upstream that answers `/held` only when it is told to. */
async function startHolder(path = '/held') {
  const held = [];
  const upstream = await startUpstream((request, response) =>
    request.url === path ? held.push(response) : response.end(),
  );
  return Object.assign(upstream, { held });
}

const usageOf = (url) =>
  Promise.all(
    ['key-ann', 'key-bob'].map(async (key) => {
      const headers = { 'x-api-key': key, 'x-team': 'red', 'x-forwarded-for': '192.0.2.1' };
      const { limits } = (await call(url, '/quota', { headers })).json();
      return Object.entries(limits ?? {}).map(([name, { remaining }]) => [name, remaining]);
    }),
  );

test('the recipe limits logins, whatever the caller claims', async () => {
  const upstream = await startUpstream((request, response) =>
    request.pipe(response.setHeader('x-ratelimit-remaining', '999')),
  );
  const policy = parse(readProjectFile('examples/envoy-ext-proc/policy.yaml'));
  const { account, ...limits } = policy.limits;
  await expectLoginsLimited(
    await behindEnvoy({ ...policy, limits, extProc: '127.0.0.1:0' }, upstream),
  );
});

test("random policies and queues give the gateway's answers and usage", {
  timeout: 180_000,
}, async () => {
  const upstream = await startHolder(HOLDER.path);
  async function play(url, requests) {
    const first = answersOf(url, [HOLDER]);
    await expect.poll(() => upstream.held, { interval: 2 }).toHaveLength(1);
    const rest = await answersOf(url, requests);
    upstream.held.pop().end();
    return [await first, rest, await usageOf(url)];
  }
  const seen = new Set();
  for (let seed = 1; seed <= 36; seed++) {
    const draw = seededDraws(seed * 7919);
    const policy = {
      ...randomPolicy(draw, false),
      quotaPath: '/quota',
      cors: seed % 3 ? undefined : ORIGIN,
    };
    for (const limit of Object.values(policy.limits)) limit.cost = Math.min(limit.cost, 2);
    if (seed % 2) Object.assign(policy.limits, randomQueues(draw, false));
    const requests = Array.from({ length: 40 }, () => randomRequest(draw));
    const gateway = await startGateway({ ...policy, upstream: upstream.url });
    const envoy = await behindEnvoy(policy, upstream);
    const expected = await play(gateway.url, requests);
    expect(await play(envoy.url, requests), `seed ${seed}:\n${stringify(policy)}`).toEqual(
      expected,
    );
    for (const [status] of expected[1]) seen.add(status);
    await Promise.all([envoy.kill(), envoy.limiter.stop(), gateway.stop()]);
  }
  expect([...seen]).toEqual(expect.arrayContaining([200, 204, 400, 401, 429]));
});

describe('a body', () => {
  const limits = { account: { rate: '2/h', by: 'body:email', match: { path: '/login' } } };
  const echo = () => startUpstream((request, response) => request.pipe(response));
  const login = (body, headers) => ({
    ...{ method: 'POST', path: '/login', body },
    headers: { 'content-type': 'application/json', ...headers },
  });

  test('is read however it is sent, and reaches the upstream whole', async () => {
    const { url } = await behindEnvoy({ limits }, await echo());
    const body = JSON.stringify({ filler: 'x'.repeat(3_000_000), email: 'a@b.test' });
    const { path, ...options } = login(body);
    expect((await call(url, path, options)).text).toBe(body);
    expect(
      await statusesOf(
        url,
        login(body, { 'transfer-encoding': 'chunked' }),
        login(gzipSync('{"email":"a@b.test"}'), { 'content-encoding': 'gzip' }),
        login('{"email":"c@d.test"}'),
        login(''),
      ),
    ).toEqual([200, 429, 200, 200]);
  });

  test('above maxBody gets a 413', async () => {
    const { url, upstream } = await behindEnvoy({ limits, maxBody: '1MiB' }, await echo());
    const body = JSON.stringify({ filler: 'x'.repeat(3_000_000) });
    expect(
      await statusesOf(url, login(body), login(body, { 'transfer-encoding': 'chunked' })),
    ).toEqual([413, 413]);
    expect(upstream.requests).toEqual([]);
  });

  test('names a method, in a short form or at the end of a long one', async () => {
    const deletes = { rate: '1/h', match: { method: 'DELETE' } };
    const { url } = await behindEnvoy({ limits: { deletes } }, await echo());
    const form = (body) => login(body, { 'content-type': 'application/x-www-form-urlencoded' });
    const long = `a=${'x'.repeat(500_000)}`;
    const { path, ...options } = form(long);
    expect((await call(url, path, options)).text).toBe(long);
    expect(
      await statusesOf(url, form('_method=DELETE'), form('_method=DELETE'), form('a=b')),
    ).toEqual([200, 429, 200]);
    const late = await statusesOf(url, form(`${long}&_method=DELETE`)).catch(() => ['cut']);
    expect(late).not.toEqual([200]);
  });

  test('that is streamed waits for its seat before the upstream hears of it', async () => {
    const queue = { algorithm: 'fair-queue', max: 1, maxWait: '20s' };
    const deletes = { rate: '1/h', match: { method: 'DELETE' } };
    const { url, upstream } = await behindEnvoy(
      { limits: { queue, deletes } },
      await startHolder(),
    );
    const first = call(url, '/held');
    await expect.poll(() => upstream.held).toHaveLength(1);
    const socket = rawSocket(url);
    socket.write(
      'POST /form HTTP/1.1\r\nhost: a\r\nx-weirgate-tenant: forged\r\ntransfer-encoding: chunked\r\n' +
        'content-type: application/x-www-form-urlencoded\r\n\r\n3\r\na=b\r\n',
    );
    await sleep(200);
    expect(upstream.requests).toHaveLength(1);
    upstream.held[0].end();
    await first;
    await expect.poll(() => socket.received).toMatch(/^HTTP\/1.1 200/);
    expect(upstream.requests[1].headers['x-weirgate-tenant']).toBeUndefined();
  });

  test("that is slow to read does not fail open at Envoy's timeout", async () => {
    const { url, stat } = await behindEnvoy({ limits }, await startUpstream(), (text) =>
      text
        .replace('failure_mode_allow: false', 'failure_mode_allow: true')
        .replace('message_timeout: 2s', 'message_timeout: 1s'),
    );
    const email = '"email":"a@b.test"';
    await statusesOf(url, login(`{${email}}`), login(`{${email}}`));
    const dense = login(`{"a":[${'{"b":[]},'.repeat(3_000_000)}1],${email}}`);
    const statuses = await Promise.all([statusesOf(url, dense), statusesOf(url, dense)]);
    expect([statuses.flat(), await stat('ext_proc.failure_mode_allowed')]).toEqual([[429, 429], 0]);
  });
});

describe('calls to a model', () => {
  const policy = {
    consumers: consumer('ann', { tenant: 'acme' }),
    quotaPath: '/quota',
    limits: { input: budget('input'), output: budget('output') },
  };
  const send = (script) => ({
    method: 'POST',
    headers: { 'x-api-key': 'key-ann', 'x-script': JSON.stringify(script ?? {}) },
  });
  const chat = { model: 'm', messages, max_tokens: 500 };
  const CALLS = [
    ['/v1/chat/completions', chat],
    ['/v1/chat/completions', { ...chat, stream: true }],
    ['/v1/chat/completions', { ...chat, stream: true }, { bytewise: true }],
    ['/v1/chat/completions', { ...chat, stream: true, stream_options: { include_usage: true } }],
    ['/v1/chat/completions', chat, { coding: 'gzip' }],
    ['/v1/messages', { ...chat, stream: true }],
    ['/v1/responses', { model: 'm', input: 'Hi', stream: true }],
    ['/v1beta/models/m:streamGenerateContent?alt=sse', { contents: [{ parts: [{ text: 'Hi' }] }] }],
  ];
  async function bothFronts(settings = policy) {
    const upstream = await startUpstream(provider);
    const gateway = await startGateway({ ...settings, upstream: upstream.url });
    return [gateway.url, (await behindEnvoy(settings, upstream)).url];
  }

  test("have the gateway's answers and charges, streamed or not", async () => {
    const [gateway, envoy] = await bothFronts();
    for (const [path, body, script] of CALLS) {
      const post = (url) => call(url, path, { ...send(script), body: JSON.stringify(body) });
      const [expected, actual] = [await post(gateway), await post(envoy)];
      expect([actual.status, actual.text], path).toEqual([200, expected.text]);
      await sleep(30);
      expect(await usageOf(envoy), path).toEqual(await usageOf(gateway));
    }
    expect((await usageOf(envoy))[0]).toEqual([
      ['input', 1e6 - 37 * CALLS.length],
      ['output', 1e6 - 11 * CALLS.length],
    ]);
  });

  test('lose the usage that was added to a stream of a stated length', async () => {
    const upstream = await startUpstream(async (request, response) => {
      const events = answerTo(request.url, await json(request));
      response.setHeader('content-type', 'text/event-stream').end(events.join(''));
    });
    const { url } = await behindEnvoy(policy, upstream);
    const body = JSON.stringify({ ...chat, stream: true });
    const { status, text } = await call(url, '/v1/chat/completions', { ...send(), body });
    expect([status, text.endsWith('[DONE]\n\n'), text.includes('_tokens')]).toEqual([
      200,
      true,
      false,
    ]);
    expect((await usageOf(url))[0][1]).toEqual(['output', 1e6 - 11]);
  });

  test('are cut with an error event when they spend a budget together', async () => {
    const event = { choices: [{ index: 0, delta: { content: 'word '.repeat(100) } }] };
    const upstream = await startUpstream(async (request, response) => {
      request.resume();
      response.setHeader('content-type', 'text/event-stream');
      for (let i = 0; i < 60 && !response.destroyed; i++) {
        response.write(`data: ${JSON.stringify(event)}\n\n`);
        await sleep(10);
      }
      response.end();
    });
    const prices = { m: { input: 1, output: 1000 } };
    const limits = { money: { rate: '$5/30d', by: 'tenant' } };
    const { url } = await behindEnvoy({ ...policy, prices, limits }, upstream);
    const lastEventOf = async () => {
      const request = open(url, '/v1/chat/completions', send());
      request.end(JSON.stringify({ model: 'm', messages, stream: true }));
      const [response] = await once(request, 'response');
      let text = '';
      response.on('data', (piece) => (text += piece));
      await new Promise((resolve) => response.on('close', resolve));
      return text.trim().split('\n').at(-1);
    };
    expect(await Promise.all([lastEventOf(), lastEventOf()])).toContainEqual(
      expect.stringMatching(/^data: \{"error"/),
    );
  });

  test("have the gateway's charge when the caller hangs up", async () => {
    const fronts = await bothFronts();
    for (const url of fronts) {
      const request = open(url, '/v1/chat/completions', send({ pauseAt: 3, pauseMs: 5000 }));
      await once(request.end(JSON.stringify({ ...chat, stream: true })), 'response');
      await sleep(200);
      request.destroy();
    }
    // The gateway reads on for 2 s, in case the usage is about to come.
    await sleep(2500);
    const [expected, actual] = await Promise.all(fronts.map(usageOf));
    expect(actual).toEqual(expected);
    expect(actual[0][1][1]).toBeGreaterThan(1e6 - 500);
  });
});

describe('what is held', () => {
  const slot = { algorithm: 'concurrency', max: 1, by: 'global' };

  test('stays held until a slow answer ends', async () => {
    const { url, upstream } = await behindEnvoy({ limits: { slot } }, await startHolder());
    const first = call(url, '/held');
    await expect.poll(() => upstream.held).toHaveLength(1);
    upstream.held[0].write('a');
    await sleep(100);
    expect(await statusesOf(url, '/')).toEqual([429]);
    upstream.held[0].end('b');
    expect((await first).text).toBe('ab');
    await expect.poll(() => statusesOf(url, '/')).toEqual([200]);
  });

  test('is freed when the caller leaves, and when Envoy dies', async () => {
    const { url, upstream, limiter, kill } = await behindEnvoy(
      { limits: { slot } },
      await startHolder(),
    );
    const other = await startProcessingEnvoy(limiter.extProc, upstream.port);
    const request = open(url, '/held').end();
    await expect.poll(() => upstream.held).toHaveLength(1);
    request.destroy();
    await expect.poll(() => statusesOf(other.url, '/')).toEqual([200]);
    open(url, '/held').end();
    await expect.poll(() => upstream.held).toHaveLength(2);
    expect(await statusesOf(other.url, '/')).toEqual([429]);
    await kill();
    await expect.poll(() => statusesOf(other.url, '/')).toEqual([200]);
    expect(limiter.logs(/fail/)).toEqual([]);
  });

  test("waits in a queue for longer than Envoy's timeout, and gives up its place with its caller", async () => {
    const queue = { algorithm: 'fair-queue', max: 1, maxWait: '20s' };
    const { url, upstream } = await behindEnvoy({ limits: { queue } }, await startHolder());
    const first = call(url, '/held');
    await expect.poll(() => upstream.held).toHaveLength(1);
    const [left, waiting] = [open(url, '/left').end(), call(url, '/waited')];
    await sleep(2500);
    left.destroy();
    await sleep(100);
    upstream.held[0].end();
    expect([(await first).status, (await waiting).status]).toEqual([200, 200]);
    expect(upstream.requests.map(({ url }) => url)).toEqual(['/held', '/waited']);
  });

  test('is settled by a header, and refunded on an error', async () => {
    const upstream = await startUpstream(({ url }, response) =>
      response.writeHead(url === '/bad' ? 500 : 200, { 'x-cost': 7 }).end('x'),
    );
    const limits = { a: { rate: '1/30d', burst: 100, settle: 'header:x-cost', refundOn: '5xx' } };
    const { url } = await behindEnvoy({ limits }, upstream);
    await statusesOf(url, '/', '/bad', '/');
    expect((await call(url)).headers['x-ratelimit-remaining']).toBe('85');
  });
});

describe('a filter that is set up wrongly fails its requests, and the log says why', () => {
  const limits = { account: { rate: '2/h', by: 'body:email' } };
  test.each([
    ['source.address, ', /add source.address/],
    ['allow_mode_override: true', /set allow_mode_override/],
  ])('without %s', async (line, advice) => {
    const { url, limiter } = await behindEnvoy({ limits }, await startUpstream(), (text) =>
      text.replace(line, ''),
    );
    const headers = { 'content-type': 'application/json' };
    expect(await statusesOf(url, { method: 'POST', body: '{}', headers })).toEqual([500]);
    expect(limiter.lines.join()).toMatch(advice);
  });
});

describe('the filter that is made of', () => {
  const withFilter = (settings) => (text) => {
    const config = parse(text);
    const [manager] = config.static_resources.listeners[0].filter_chains[0].filters;
    const [filter] = manager.typed_config.http_filters;
    filter.typed_config = { '@type': filter.typed_config['@type'], ...settings };
    filter.typed_config.grpc_service.envoy_grpc.cluster_name = 'weirgate';
    return stringify(config, { collectionStyle: 'flow', lineWidth: 0 }).replace(
      /^\{ (.*) \}/,
      '$1',
    );
  };
  const istio = parse(readProjectFile('examples/istio/weirgate.yaml'));
  const [policy] = parseAllDocuments(readProjectFile('examples/envoy-gateway/weirgate.yaml'));
  const [{ processingMode, messageTimeout }] = policy.toJS().spec.extProc;
  // This is what Envoy Gateway's translator writes, but that its timeout of the service is 10 s.
  const envoyGateway = {
    grpc_service: { envoy_grpc: {}, timeout: '1s' },
    processing_mode: { request_header_mode: 'SEND', response_header_mode: 'SEND' },
    request_attributes: processingMode.request.attributes,
    allow_mode_override: processingMode.allowModeOverride,
    message_timeout: messageTimeout,
  };

  test.each([
    ['Istio', istio.spec.configPatches[0].patch.value.typed_config],
    ['Envoy Gateway', envoyGateway],
  ])("%s's recipe reads bodies, and queues", async (_, settings) => {
    const limits = { a: { rate: '1/3s', burst: 1, queue: 1, by: 'body:id' } };
    const { url } = await behindEnvoy({ limits }, await startUpstream(), withFilter(settings));
    const post = {
      method: 'POST',
      body: '{"id":1}',
      headers: { 'content-type': 'application/json' },
    };
    const answers = await Promise.all([1, 2, 3].map(() => call(url, '/', post)));
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 200, 429]);
  });
});

test('each 500 that Envoy gives near its header limits is explained in the log', async () => {
  const many = (count) =>
    Object.fromEntries(Array.from({ length: count }, (_, i) => [`x-${i}`, 'a']));
  const upstream = await startUpstream();
  for (const headers of [many(97), { cookie: 'a'.repeat(60 * 1024 - 100) }]) {
    const { url, limiter } = await behindEnvoy({ limits: { a: { rate: '9/h' } } }, upstream);
    expect(await statusesOf(url, { headers })).toEqual([500]);
    expect(limiter.logs(/limits on headers/)).toHaveLength(1);
  }
});

test('requests fail while Weirgate is down', async () => {
  const { url, limiter } = await behindEnvoy({}, await startUpstream());
  expect(await statusesOf(url, '/')).toEqual([200]);
  await limiter.stop();
  expect(await statusesOf(url, '/')).toEqual([500]);
});

test('60 s of load admit exactly the limit, and none fails open', {
  timeout: 180_000,
}, async () => {
  const upstream = await startUpstream((_, response) => {
    upstream.requests.length = 0;
    response.end();
  });
  const limits = { client: { rate: '1/3650d', burst: 30_000 } };
  const { url, stat } = await behindEnvoy({ limits }, upstream);
  const pace = '--h1 -c 10 -r 1 --rate-period 1ms --rps 100 -n 60000';
  const { stdout } = await run('h2load', [...pace.split(' '), url]);
  expect({
    statuses: /status codes: (.*)/.exec(stdout)[1],
    failedOpen: await stat('ext_proc.failure_mode_allowed'),
  }).toEqual({ statuses: '30000 2xx, 0 3xx, 30000 4xx, 0 5xx', failedOpen: 0 });
});
