import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { consumer } from '../../support/callers.js';
import { policyFile } from '../../support/files.js';
import { forThisTest } from '../../support/fleet.js';
import { policyText, startGateway } from '../../support/gateway.js';
import { call, open, startUpstream } from '../../support/http.js';
import { serve, start, weirgate } from '../../support/processes.js';
import { startRedis } from '../../support/redis-servers.js';

const QUEUE = {
  algorithm: 'fair-queue',
  max: 1,
  maxWait: '1min',
  by: 'header:x-who',
  fingerprint: false,
};

/** An upstream that answers `/held…` only when it is told to. */
async function startHoldingUpstream() {
  const held = [];
  const upstream = await startUpstream((request, response) => {
    request.resume();
    if (request.url.startsWith('/stream'))
      response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: 1\n\n');
    if (/^\/(held|stream)/.test(request.url)) held.push(response);
    else response.end('ok');
  });
  const paths = () => upstream.requests.map(({ url }) => url);
  return {
    ...upstream,
    held,
    paths,
    holding: (count) => expect.poll(() => held.length).toBe(count),
  };
}

async function setUp(backend, { limits, ...settings } = {}) {
  const upstream = await startHoldingUpstream();
  const policy = {
    upstream: upstream.url,
    admin: '127.0.0.1:0',
    decisionLog: 'all',
    ...settings,
    limits: { backend: { ...QUEUE, ...backend }, ...limits },
  };
  const gateway = await startGateway(policy);
  const as = (who, path, more) =>
    call(gateway.url, path, { ...more, headers: { 'x-who': who, ...more?.headers } });
  const waitingNow = async () =>
    Number(
      /^weirgate_fair_queue_waiting\{.*\} (\d+)/m.exec(
        (await call(gateway.admin, '/metrics')).text,
      )?.[1],
    );
  const waiting = (count) => expect.poll(waitingNow).toBe(count);
  const recordOf = async (path) => {
    const find = () => gateway.logs(/^request$/).find((record) => record.path === path);
    await expect.poll(find).toBeDefined();
    return find();
  };
  return { upstream, gateway, policy, as, waiting, recordOf };
}

test("a polite caller passes a flooder's backlog, and priority orders the polite", async () => {
  const priority = { high: { path: '/checkout/*' }, low: { header: 'X-Batch' } };
  const { upstream, as, waiting, recordOf } = await setUp({ priority });
  const answers = [as('flooder', '/held')];
  await upstream.holding(1);
  for (const [who, path, headers] of [
    ['flooder', '/flood'],
    ['flooder', '/checkout/flood'],
    ['a', '/batch', { 'x-batch': '1' }],
    ['b', '/CHECKOUT/spelt-otherwise'],
    ['c', '/checkout/pay'],
  ]) {
    answers.push(as(who, path, { headers }));
    await waiting(answers.length - 1);
  }
  upstream.held[0].end();
  expect((await Promise.all(answers)).map(({ status }) => status)).toEqual(Array(6).fill(200));
  expect(upstream.paths().slice(1)).toEqual([
    '/checkout/pay',
    '/CHECKOUT/spelt-otherwise',
    '/batch',
    '/checkout/flood',
    '/flood',
  ]);
  expect((await recordOf('/batch')).queues).toEqual([
    {
      limit: 'backend',
      key: '=a',
      weight: 1,
      priority: 'low',
      result: 'seated',
      waitedMs: expect.any(Number),
      seats: 1,
      waiting: 3,
    },
  ]);
});

test('a request that is turned away gets OVERLOADED, is charged nothing and earns no ban', async () => {
  const limits = {
    quota: { rate: '3/day', ban: '1h' },
    slots: { algorithm: 'concurrency', max: 2 },
  };
  const { upstream, as, recordOf } = await setUp({ maxWait: '20ms' }, { limits });
  const first = as('a', '/held');
  await upstream.holding(1);
  const waits = new Set();
  for (let i = 0; i < 20; i++) {
    const answer = await as('b', '/late');
    expect(answer.status).toBe(429);
    expect(answer.json().error).toMatchObject({ code: 'OVERLOADED', limit: 'backend' });
    waits.add(answer.headers['retry-after']);
  }
  expect(waits.size, 'different values of Retry-After').toBeGreaterThan(1);
  upstream.held[0].end();
  await first;
  expect([
    (await as('b', '/')).status,
    (await as('b', '/')).status,
    (await as('b', '/')).status,
  ]).toEqual([200, 200, 429]);
  expect(await recordOf('/late')).toMatchObject({
    allowed: false,
    cause: 'overloaded',
    limitedBy: 'backend',
    queues: [{ result: 'waited-too-long' }],
  });
});

test('a request that another limit refuses never waits, and the queue has its own refusal', async () => {
  const limits = { shut: { rate: '0/s', match: { path: '/shut' } } };
  const { upstream, as } = await setUp(
    { maxWait: '0ms', refusal: { status: 503, body: 'Busy' } },
    { limits },
  );
  as('a', '/held').catch(() => {});
  await upstream.holding(1);
  expect((await as('b', '/shut')).status).toBe(403);
  expect(await as('b', '/')).toMatchObject({ status: 503, text: 'Busy' });
});

test.each(['GET', 'POST'])(
  'a %s whose caller leaves while it waits costs nothing',
  async (method) => {
    const { upstream, gateway, as, waiting, recordOf } = await setUp(
      {},
      { limits: { quota: { rate: '10/day' } } },
    );
    const first = as('a', '/held');
    await upstream.holding(1);
    const leaver = open(gateway.url, '/left', { method }).end(
      method === 'POST' ? 'x'.repeat(100_000) : undefined,
    );
    await waiting(1);
    leaver.destroy();
    if (method === 'GET') await waiting(0);
    upstream.held[0].end();
    await first;
    await recordOf('/left');
    expect((await as('a', '/')).headers['x-ratelimit-remaining']).toBe('8');
    expect(upstream.paths()).toEqual(['/held', '/']);
  },
);

test('a seat is kept until the upstream answers, though its caller has left', async () => {
  const { upstream, gateway, as, waiting } = await setUp();
  const leaver = open(gateway.url, '/held').end();
  await upstream.holding(1);
  leaver.destroy();
  const next = as('b', '/next');
  await waiting(1);
  upstream.held[0].end();
  expect((await next).status).toBe(200);
});

test("an endless stream and a WebSocket give up their seats, and a model's stream keeps its own", async () => {
  const { upstream, gateway, as, waiting } = await setUp();
  upstream.server.on('upgrade', (_, socket) =>
    socket.write('HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n'),
  );
  await once(open(gateway.url, '/stream').end(), 'response');
  const headers = {
    connection: 'upgrade',
    upgrade: 'websocket',
    'sec-websocket-key': 'a',
    'sec-websocket-version': 13,
  };
  await once(open(gateway.url, '/', { headers }).end(), 'upgrade');
  await once(
    open(gateway.url, '/stream/v1/chat/completions', { method: 'POST' }).end('{}'),
    'response',
  );
  const next = as('b', '/next');
  await waiting(1);
  upstream.held[1].end();
  expect((await next).status).toBe(200);
});

test('each upstream has its own seats, and only the first queue that matches applies', async () => {
  const other = await startUpstream();
  const { upstream, as } = await setUp(
    { maxWait: '0ms', except: { path: '/health' }, match: { method: 'GET' } },
    {
      routes: [{ match: { path: '/other' }, upstream: other.url }],
      limits: { rest: { ...QUEUE, max: 1, maxWait: '0ms' } },
    },
  );
  as('a', '/held').catch(() => {});
  await upstream.holding(1);
  expect((await as('b', '/')).json().error.limit).toBe('backend');
  for (const path of ['/other', '/health']) expect((await as('b', path)).status, path).toBe(200);
});

test('a shadow delays nothing, and does not stand in for the real queue after it', async () => {
  const { upstream, gateway, as, recordOf } = await setUp(
    { shadow: true, maxWait: '10ms' },
    { limits: { real: { ...QUEUE, max: 2, maxWait: '0ms' } } },
  );
  const answers = [as('a', '/held'), upstream.holding(1).then(() => as('b', '/held/second'))];
  await upstream.holding(2);
  expect((await as('c', '/')).json().error.limit).toBe('real');
  await expect.poll(() => gateway.logs(/shadow/)).not.toEqual([]);
  for (const response of upstream.held) response.end();
  await Promise.all(answers);
  expect(await recordOf('/held/second')).toMatchObject({
    allowed: true,
    queues: [{ shadow: true, result: 'waited-too-long' }, { limit: 'real' }],
  });
});

test('a plan or a consumer gives a weight, and a queue can go by the body', async () => {
  const consumers = {
    ...consumer('ann', { plan: 'pro' }),
    ...consumer('bob', { limits: { backend: { weight: 0.5 } } }),
  };
  const { as, recordOf } = await setUp(
    {
      by: ['consumer', 'body:model'],
      plans: { pro: { weight: 4 } },
      priority: { low: { body: { batch: true } } },
    },
    { consumers },
  );
  for (const name of ['ann', 'bob'])
    await as('', `/${name}`, {
      method: 'POST',
      body: `{"model":"m","batch":${name === 'bob'}}`,
      headers: { 'x-api-key': `key-${name}` },
    });
  expect((await recordOf('/ann')).queues).toMatchObject([
    { key: '=ann|=m', weight: 4, priority: 'normal' },
  ]);
  expect((await recordOf('/bob')).queues).toMatchObject([{ weight: 0.5, priority: 'low' }]);
});

test('a reload keeps the seats that are taken, and a larger max seats those who wait', async () => {
  const { upstream, gateway, policy, as, waiting } = await setUp();
  const answers = [as('a', '/held'), as('b', '/held')];
  await waiting(1);
  writeFileSync(gateway.file, policyText({ ...policy, limits: { backend: { ...QUEUE, max: 2 } } }));
  await gateway.reload();
  await upstream.holding(2);
  answers.push(as('c', '/'));
  await waiting(1);
  for (const response of upstream.held) response.end();
  expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([200, 200, 200]);
});

test('two gateways on one Redis each take half of a fixed max, also while Redis is away', async () => {
  const redis = await forThisTest(startRedis());
  const { upstream, gateway, policy, as } = await setUp(
    { max: 4, maxWait: '0ms' },
    { store: redis.url },
  );
  await startGateway(policy);
  await expect
    .poll(async () => (await call(gateway.admin, '/metrics')).text)
    .toMatch(/^weirgate_\w*nodes\S* 2$/m);
  await redis.stop();
  for (const who of 'ab') as(who, '/held').catch(() => {});
  await upstream.holding(2);
  expect((await as('c', '/')).status).toBe(429);
});

test('the command needs no number, and sends no quota headers', async () => {
  const upstream = await startUpstream();
  const { url } = await serve([
    '--upstream',
    upstream.url,
    '--listen',
    '127.0.0.1:0',
    '--algorithm',
    'fair-queue',
  ]);
  const { status, headers } = await call(url);
  expect([status, headers['x-ratelimit-limit']]).toEqual([200, undefined]);
});

test('what a fair queue cannot do is an error at load', async () => {
  const limits = {
    a: {
      algorithm: 'fair-queue',
      rate: '1/s',
      ban: '1h',
      cost: 2,
      max: 0,
      weight: -1,
      sync: 'leased',
    },
    b: { rate: '1/s', maxWait: '1s', weight: 2, priority: { low: { path: '/a' } } },
    c: { algorithm: 'concurrency', max: 'auto' },
  };
  const problemsOf = async (policy) => {
    const { stderr } = await weirgate(['check', policyFile(policyText(policy))]);
    return [...new Set(Array.from(stderr.matchAll(/limits\.(\S+):/g), ([, key]) => key))]
      .sort()
      .join(' ');
  };
  expect(await problemsOf({ upstream: 'up', limits })).toBe(
    'a.ban a.cost a.max a.rate a.sync a.weight b.maxWait b.priority b.weight c.max',
  );
  const queue = { algorithm: 'fair-queue', by: 'tenant', plans: { pro: { max: 5 } } };
  expect(await problemsOf({ forwardAuth: 'envoy', limits: { queue } })).toBe(
    'queue.algorithm queue.plans.pro.max',
  );
});

test.each([
  ['first', '_method=DELETE'],
  ['after 200 kB', `text=${'x'.repeat(200_000)}&_method=DELETE`],
])("a form's _method is no way round a queue, when it comes %s", async (_, body) => {
  const { upstream, as, waiting } = await setUp({ match: { method: 'DELETE' } });
  const post = (path, text) => as('a', path, { method: 'POST', body: text });
  const answers = [post('/held', body), post('/held', body)];
  await waiting(1);
  expect((await post('/plain', 'text=x')).status).toBe(200);
  for (const count of [1, 2]) {
    await upstream.holding(count);
    upstream.held.at(-1).end();
  }
  expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([200, 200]);
});

test('a long form does not leave its own queue for one that only a _method could choose', async () => {
  let [atOnce, mostAtOnce] = [0, 0];
  const upstream = await startUpstream((request, response) => {
    mostAtOnce = Math.max(mostAtOnce, ++atOnce);
    request.resume().on('end', () => setTimeout(() => response.end(`${atOnce--}`), 30));
  });
  const { url } = await startGateway({
    upstream: upstream.url,
    limits: {
      deletes: { algorithm: 'fair-queue', max: 10, maxWait: '20s', match: { method: 'DELETE' } },
      rest: { algorithm: 'fair-queue', max: 1, maxWait: '20s' },
    },
  });
  const post = () => call(url, '/', { method: 'POST', body: `text=${'x'.repeat(200_000)}` });
  const answers = await Promise.all([post(), post(), post()]);
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 200]);
  expect(mostAtOnce).toBe(1);
});

// TCP's own three tries within the 10 s that connecting may take would get only a few of these in.
test('requests that a short listen queue drops are all served, in turn', async () => {
  const oneWorker = `
    const server = http.createServer((_, response) => {
      response.setHeader('connection', 'close').end();
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 15);
    });
    server.listen({ port: 0, host: '127.0.0.1', backlog: 1 }, () => console.log('' + server.address().port));`;
  const { lines } = start(process.execPath, ['-e', oneWorker]);
  await expect.poll(() => lines[0]).toBeDefined();
  const upstream = `http://127.0.0.1:${lines[0]}`;
  const { url } = await startGateway({ upstream, limits: { backend: { ...QUEUE, max: 60 } } });
  const answers = await Promise.all(Array.from({ length: 60 }, () => call(url)));
  expect(answers.filter(({ status }) => status !== 200)).toHaveLength(0);
});
