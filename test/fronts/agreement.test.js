// Every front goes through `policy.evaluate` and `admit`, so all must give the same answers.
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { loadPolicy } from '../../src/config/load.ts';
import { rateLimit } from '../../src/express.ts';
import { ForwardAuth } from '../../src/fronts/forward-auth/forward-auth.ts';
import { Gateway } from '../../src/fronts/gateway/gateway.ts';
import { createLimiter, memoryStore } from '../../src/index.ts';
import { createMetrics } from '../../src/metrics.ts';
import { explainRequest } from '../../src/tools/explain/explanation.ts';
import { Traffic } from '../../src/tools/replay/input/traffic.ts';
import { factsWantedBy, replayablePart } from '../../src/tools/replay/needs.ts';
import { Simulation } from '../../src/tools/replay/simulation.ts';
import { HttpServer } from '../../src/transport/server.ts';
import { consumer } from '../support/callers.js';
import { policyFile } from '../support/files.js';
import { call, open, startUpstream, statusesOf } from '../support/http.js';
import { connectHttp2, startHttp2Upstream } from '../support/http2.js';
import { samplesOf } from '../support/metrics.js';
import { seededDraws } from '../support/random.js';
import { sentRequest } from '../support/requests.js';
import { combined, fileOf, iso, jsonFrom, policyOf } from '../tools/replay/logs.js';
import {
  answersOf,
  HEADERS,
  HOLDER,
  ORIGIN,
  randomPolicy,
  randomQueues,
  randomRequest,
} from './random-traffic.js';

const load = (settings) =>
  loadPolicy(policyFile(stringify({ listen: '127.0.0.1:0', ...settings })));

async function serve(Front, settings, observer = {}, store = memoryStore()) {
  const policy = await load(settings);
  const front = new Front(policy, store, observer);
  const server = new HttpServer(undefined, front.handle.bind(front), observer);
  onTestFinished(() => server.drain(0).then(() => front.close()));
  return server.listen(policy.listen);
}

async function serveMiddleware(options, handler = (response) => response.end()) {
  const limit = rateLimit(options);
  onTestFinished(() => limit.close());
  return (await startUpstream((req, res) => limit(req, res, () => handler(res)))).url;
}

const toCaddy = ({ method, path }) => ({
  path: '/',
  headers: { 'x-forwarded-method': method, 'x-forwarded-uri': path },
});

function middlewareOptions({ limits, exempt }) {
  const entries = Object.entries(limits).map(([name, { by, ...limit }]) => [
    name,
    { ...limit, key: by === 'ip' ? undefined : (request) => request.headers['x-team'] },
  ]);
  const skip = exempt && (({ url }) => url.split('?')[0] === '/healthz');
  return { trustedProxies: 1, limits: Object.fromEntries(entries), skip };
}

/** The statuses that follow from the keys, costs and faults that `explain` prints. */
async function explainedStatuses(settings, requests) {
  const policy = await load(settings);
  const used = new Map();
  const statuses = [];
  for (const { path, method, ip, headers } of requests) {
    const sent = sentRequest(path, { method, ip, headers: Object.entries(headers).flat() });
    const [head, ...sections] = (await explainRequest(policy, sent)).join('\n').split('\n\n');
    const real = sections.filter((text) => !text.includes('a shadow'));
    const hasSeat = path === HOLDER.path || !real.some((text) => text.includes('pool: 1 seat '));
    const charges = real
      .filter((text) => !text.includes('fair-queue'))
      .flatMap((text) =>
        [...text.matchAll(/key: (.*)/g)].map(([, key]) => ({
          id: `${text.split(':')[0]} ${key}`,
          most: Number(/numbers: (\d+)/.exec(text)[1]),
          cost: Number(/cost: (\d+)/.exec(text)[1]),
        })),
      );
    const fits =
      hasSeat && charges.every(({ id, most, cost }) => (used.get(id) ?? 0) + cost <= most);
    if (fits) for (const { id, cost } of charges) used.set(id, (used.get(id) ?? 0) + cost);
    const refusal = charges.some(({ most, cost }) => cost > most) ? 403 : 429;
    statuses.push(fits ? Number(/gets a (\d+)/.exec(head)?.[1] ?? 200) : refusal);
  }
  return statuses;
}

/** Whether a replay of their log lets each request through. */
async function replayed(settings, requests) {
  const rows = requests.map(({ method, path, ip, headers }, i) =>
    [
      iso(i),
      path === HOLDER.path ? 1e6 : 5,
      '127.0.0.1',
      ip,
      method,
      path,
      ...HEADERS.map((name) => headers[name] ?? ''),
    ].join(),
  );
  const log = fileOf(
    [['time,took,ip,x_forwarded_for,method,path', ...HEADERS].join(), ...rows],
    'log.csv',
  );
  const policy = await load(settings);
  const traffic = await Traffic.open([log], {
    fields: new Map([['ms', 'took'], ...HEADERS.map((name) => [`header:${name}`, name])]),
    wanted: new Set(factsWantedBy(policy)),
    trustedProxies: [policy.trustedProxies],
    windowMs: 0,
  });
  const part = replayablePart(policy, traffic.facts);
  const simulation = new Simulation(part.policy, part.facts);
  const tallied = vi.spyOn(simulation.overall, 'add');
  await traffic.play((entry) => simulation.play(entry));
  simulation.finish();
  return tallied.mock.calls.map(([, , allowed]) => allowed);
}

test('random requests and policies get the same answers from every front', async () => {
  const [upstream, second] = [await startUpstream(), await startHttp2Upstream()];
  const seen = new Set();
  for (let seed = 1; seed <= 36; seed++) {
    const draw = seededDraws(seed * 7919);
    const [isPlain, isProxyOnly] = [seed % 3 === 0, seed % 3 === 1];
    const policy = randomPolicy(draw, isPlain);
    const routes = [{ match: { path: ['/a/*', '/login', '/healthz'] }, upstream: upstream.url }];
    const proxied = {
      ...policy,
      ...(isProxyOnly ? { routes, cors: ORIGIN } : { upstream: upstream.url }),
    };
    const requests = Array.from({ length: 40 }, () => randomRequest(draw));
    const context = `seed ${seed}:\n${stringify(proxied)}`;

    const answers = await answersOf(await serve(Gateway, proxied), requests);
    const statuses = answers.map(([status]) => status);
    for (const status of statuses) seen.add(status);
    expect(await explainedStatuses(proxied, requests), context).toEqual(statuses);
    expect(await replayed(proxied, requests), context).toEqual(
      statuses.map((status) => status < 300),
    );
    const overHttp2 =
      seed % 2 && !isProxyOnly
        ? { ...proxied, upstream: { url: second.url, protocol: 'http2' } }
        : proxied;
    expect(
      await answersOf(connectHttp2(await serve(Gateway, overHttp2)), requests),
      context,
    ).toEqual(answers);
    if (isProxyOnly) continue;
    const forwardAuth = await serve(ForwardAuth, { ...policy, forwardAuth: 'caddy' });
    expect(await answersOf(forwardAuth, requests, toCaddy), context).toEqual(answers);
    if (!isPlain) continue;
    const app = await serveMiddleware(middlewareOptions(policy));
    expect(await answersOf(app, requests), context).toEqual(answers);
  }
  expect([...seen].sort()).toEqual([200, 204, 400, 401, 403, 404, 429]);
});

test('random fair queues give the same answers in every front that sees a request end', async () => {
  const held = [];
  const respond = (response) =>
    response.req.url === HOLDER.path ? held.push(response) : response.end();
  const { url: upstream } = await startUpstream((_, response) => respond(response));
  async function answersWhileHeld(url, requests) {
    const first = answersOf(url, [HOLDER]);
    await expect.poll(() => held, { interval: 2 }).toHaveLength(1);
    const rest = await answersOf(url, requests.slice(1));
    held.pop().end();
    return [...(await first), ...rest];
  }
  const seen = new Set();
  for (let seed = 1; seed <= 18; seed++) {
    const draw = seededDraws(seed * 104_729);
    const isPlain = seed % 3 === 0;
    const policy = randomPolicy(draw, isPlain);
    // HOLDER must fit.
    for (const limit of Object.values(policy.limits)) limit.cost = Math.min(limit.cost, 2);
    Object.assign(policy.limits, randomQueues(draw, isPlain));
    const proxied = { ...policy, upstream };
    const requests = [HOLDER, ...Array.from({ length: 25 }, () => randomRequest(draw))];
    const context = `seed ${seed}:\n${stringify(proxied)}`;

    const observer = { decided: ({ reason }) => seen.add(reason) };
    const answers = await answersWhileHeld(await serve(Gateway, proxied, observer), requests);
    const statuses = answers.map(([status]) => status);
    expect(await explainedStatuses(proxied, requests), context).toEqual(statuses);
    expect(await replayed(proxied, requests), context).toEqual(
      statuses.map((status) => status < 300),
    );
    if (!isPlain) continue;
    const app = await serveMiddleware(middlewareOptions(policy), respond);
    expect(await answersWhileHeld(app, requests), context).toEqual(answers);
  }
  expect(seen).toContain('overloaded');
});

test('a shadow never refuses, even for a key that is too long', async () => {
  const { url: upstream } = await startUpstream();
  const limit = { rate: '1/h', by: 'param:id', match: { path: '/:id' } };
  const path = `/${'x'.repeat(1100)}`;
  const statusUnder = async (only) =>
    (await call(await serve(Gateway, { upstream, limits: { only } }), path)).status;
  expect([await statusUnder({ ...limit, shadow: true }), await statusUnder(limit)]).toEqual([
    200, 400,
  ]);
});

test('a request that finds the queue full is not counted as allowed', async () => {
  const { url: upstream } = await startUpstream();
  const metrics = createMetrics();
  const limits = { slow: { rate: '1/h', burst: 1, queue: 100 } };
  const url = await serve(Gateway, { upstream, limits, maxWaiting: 2 }, metrics);
  const requests = Array.from({ length: 10 }, () => open(url).end());
  onTestFinished(() => requests.map((request) => request.destroy()));
  await expect
    .poll(async () => samplesOf(await metrics.registry.metrics()))
    .toMatchObject({
      'weirgate_requests_total{outcome="allowed"}': 3,
      'weirgate_rejections_total{code="TOO_MANY_WAITING"}': 7,
    });
});

describe('a replay', () => {
  const reportOn = (limits, settings, lines, ...flags) =>
    jsonFrom('replay', policyOf(limits, settings), fileOf(lines), ...flags);

  test('charges no preflight', async () => {
    const pairs = [0, 1, 2, 3, 4].flatMap((i) =>
      ['OPTIONS /', 'POST /'].map((line) => combined(i, '192.0.2.1', line)),
    );
    const report = await reportOn({ x: { rate: '5/h' } }, { cors: ORIGIN }, pairs);
    expect(report).toMatchObject({ allowed: 10, refused: 0 });
  });

  test('charges nothing that has no route, and needs no secret of an upstream', async () => {
    // biome-ignore lint/suspicious/noTemplateCurlyInString: it is a variable of the policy.
    const routes = [{ match: { path: '/a' }, upstream: '${NOT_SET}' }];
    const lines = ['/b', '/b', '/a'].map((path) => combined(0, '192.0.2.1', `GET ${path}`));
    const report = await reportOn({ x: { rate: '1/h' } }, { routes }, lines);
    expect(report).toMatchObject({ allowed: 1, limits: { x: { requests: 1 } } });
    expect(report.notes.join()).toMatch(/2 would get the error NO_ROUTE/);
  });

  test('keeps to maxWaiting, and frees a place when its wait is over', async () => {
    const lines = [0, 0, 0, 0, 0, 61].map((seconds) => combined(seconds));
    const report = await reportOn({ x: { rate: '1/min', queue: 100 } }, { maxWaiting: 2 }, lines);
    expect(report).toMatchObject({ allowed: 4, delayed: 3, refused: 2 });
  });

  test('refuses unknown callers, where the log says who called', async () => {
    const settings = { consumers: consumer('ann'), unknownCallers: 'refuse' };
    const lines = ['time,ip,user', `${iso(0)},192.0.2.1,ann`, `${iso(1)},192.0.2.1,`];
    const limits = { x: { rate: '9/h' } };
    expect(await reportOn(limits, settings, lines, '--key', 'user')).toMatchObject({ refused: 1 });
    const blind = await reportOn(limits, settings, lines);
    expect([blind.refused, blind.notes.join()]).toEqual([
      0,
      expect.stringMatching(/Unknown callers/),
    ]);
  });
});

describe('a middleware', () => {
  test('takes a slot for a request that costs nothing', async () => {
    const held = [];
    const url = await serveMiddleware(
      { algorithm: 'concurrency', max: 1, cost: () => 0 },
      (response) => held.push(response),
    );
    const first = call(url);
    await expect.poll(() => held).toHaveLength(1);
    expect(await statusesOf(url, '/', '/', '/')).toEqual([429, 429, 429]);
    held[0].end();
    await first;
  });

  test.each([
    [{ headers: ['draft-6', 'draft-11'] }, /headers: the drafts share header names/],
    [{ headers: ['none', 'draft-6'] }, /headers: none must stand alone/],
    [{ trustedProxies: 33 }, /trustedProxies: must be a whole number from 0 to 32/],
    [{ trustedProxies: '10.0.0.0/8, nowhere' }, /trustedProxies: "nowhere" is not an IP address/],
  ])('refuses %j, as a policy does', async (options, message) => {
    expect(() => rateLimit({ rate: '1/h', ...options })).toThrow(message);
    await expect(load({ upstream: 'http://up', limits: {}, ...options })).rejects.toThrow(message);
  });

  test('reads a number of hops from text, as a policy does', async () => {
    const url = await serveMiddleware({ rate: '1/h', trustedProxies: '1' });
    const from = (ip) => ({ path: '/', headers: { 'x-forwarded-for': ip } });
    expect(await statusesOf(url, from('192.0.2.1'), from('192.0.2.2'), from('192.0.2.1'))).toEqual([
      200, 200, 429,
    ]);
  });

  test("that is closed twice leaves its successor's name alone", async () => {
    const options = { name: 'api', rate: '1/h', store: memoryStore() };
    const other = rateLimit({ ...options, name: 'other' });
    const first = rateLimit(options);
    await first.close();
    const successor = rateLimit(options);
    await first.close();
    expect(() => rateLimit(options)).toThrow(/already uses this store/);
    await Promise.all([successor.close(), other.close()]);
  });
});

describe('the library', () => {
  test('refuses an unknown option, however many limits it has', () => {
    const one = createLimiter({ rate: '9/h' });
    const two = createLimiter({ limits: { a: { rate: '9/h' }, b: { rate: '9/h' } } });
    expect(() => one.consume('k', { cost: 1, weight: 5 })).toThrow(/"weight" is not one of/);
    expect(() => two.consume({ a: 'k', b: 'k' }, { cost: 1, weight: 5 })).toThrow(/"weight"/);
  });

  test('works where a timer is a number, as on the web', () => {
    vi.stubGlobal('setTimeout', () => 1);
    try {
      expect(createLimiter({ rate: '9/h' }).consume('k').remaining).toBe(8);
    } finally {
      vi.unstubAllGlobals();
    }
  });
});
