import { once } from 'node:events';
import express from 'express';
import { AggregatorRegistry, Registry } from 'prom-client';
import { describe, expect, onTestFinished, test } from 'vitest';
import { loadPolicy } from '../../src/config/load.ts';
import { rateLimit } from '../../src/express.ts';
import { Gateway } from '../../src/fronts/gateway/gateway.ts';
import { createLimiter, memoryStore } from '../../src/index.ts';
import { createMetrics } from '../../src/metrics.ts';
import { Metrics } from '../../src/observe/metrics.ts';
import { HttpServer } from '../../src/transport/server.ts';
import { policyFile } from '../support/files.js';
import { policyText } from '../support/gateway.js';
import { startUpstream, statusesOf } from '../support/http.js';
import { limitOf, repeat, virtualTime } from '../support/limits.js';
import { scrape } from '../support/metrics.js';

/** A limiter on a clock that stands still, and its metrics. */
function observed(options, metrics = createMetrics()) {
  const time = virtualTime();
  const limiter = createLimiter({ ...options, clock: time.clock, metrics });
  onTestFinished(() => limiter.close());
  return { limiter, metrics, time };
}

describe('decisions', () => {
  test('are counted once for the request, and for each limit that had a say', async () => {
    const { limiter, metrics } = observed({
      limits: {
        user: { rate: '3/h' },
        org: { rate: '100/h' },
        trial: { rate: '1/h', shadow: true },
      },
    });
    const keys = { user: 'a', org: 'b', trial: 'a' };
    await repeat(5, () => limiter.consume(keys));
    limiter.peek(keys);
    expect(await scrape(metrics)).toMatchObject({
      'weirgate_requests_total{outcome="allowed"}': 3,
      'weirgate_requests_total{outcome="refused"}': 2,
      'weirgate_decisions_total{limit="user",outcome="allowed"}': 3,
      'weirgate_decisions_total{limit="user",outcome="refused"}': 2,
      'weirgate_decisions_total{limit="org",outcome="allowed"}': 3,
      'weirgate_decisions_total{limit="org",outcome="refused"}': 0,
      'weirgate_decisions_total{limit="trial",outcome="allowed"}': 1,
      'weirgate_decisions_total{limit="trial",outcome="refused"}': 0,
      'weirgate_decisions_total{limit="trial",outcome="shadow_refused"}': 4,
    });
    expect(await scrape(metrics)).toEqual(await scrape(metrics));
  });

  test.each([
    [{ rate: '10/h' }, undefined, 2],
    [{ rate: '10/h' }, 0.5, 5],
    [{ rate: '10/h' }, 1, 0],
    [{ rate: '3/s', algorithm: 'leaky-bucket', queue: 9 }, undefined, 2],
  ])('of %o, with the ratio %s, are near the limit %i times', async (limit, ratio, near) => {
    const { limiter, metrics } = observed(limit, createMetrics({ nearLimitRatio: ratio }));
    await repeat(12, () => limiter.consume('a'));
    expect((await scrape(metrics))['weirgate_near_limit_total{limit="default"}']).toBe(near);
  });

  test('show how full they left the bucket', async () => {
    const { limiter, metrics } = observed({ name: 'x', rate: '10/h' });
    await repeat(11, () => limiter.consume('a'));
    const samples = await scrape(metrics);
    const bounds = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, '+Inf'];
    expect(
      bounds.map((le) => samples[`weirgate_bucket_fill_ratio_bucket{limit="x",le="${le}"}`]),
    ).toEqual([2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 11, 11]);
    expect(samples['weirgate_bucket_fill_ratio_count{limit="x"}']).toBe(11);
    expect(samples['weirgate_bucket_fill_ratio_sum{limit="x"}']).toBeCloseTo(4.5);
  });

  test('of a closed limit show an empty bucket', async () => {
    const { limiter, metrics } = observed({ name: 'x', rate: '0/s' });
    limiter.consume('a');
    expect(await scrape(metrics)).toMatchObject({
      'weirgate_bucket_fill_ratio_bucket{limit="x",le="0"}': 1,
      'weirgate_bucket_fill_ratio_sum{limit="x"}': 0,
    });
  });

  test('show the waits of queued requests', async () => {
    const { limiter, metrics } = observed({ name: 'x', rate: '1/s', burst: 1, queue: 3 });
    await repeat(6, () => limiter.consume('a'));
    expect(await scrape(metrics)).toMatchObject({
      'weirgate_queue_wait_seconds_bucket{limit="x",le="1"}': 1,
      'weirgate_queue_wait_seconds_bucket{limit="x",le="2.5"}': 2,
      'weirgate_queue_wait_seconds_count{limit="x"}': 3,
      'weirgate_queue_wait_seconds_sum{limit="x"}': 6,
    });
  });

  test('of a middleware are counted', async () => {
    const metrics = createMetrics();
    const app = express().use(rateLimit({ name: 'x', rate: '1/h', metrics }), (_, res) =>
      res.end(),
    );
    const server = app.listen(0, '127.0.0.1');
    onTestFinished(() => server.close());
    await once(server, 'listening');
    await statusesOf(`http://127.0.0.1:${server.address().port}`, '/', '/', '/');
    expect(await scrape(metrics)).toMatchObject({
      'weirgate_decisions_total{limit="x",outcome="allowed"}': 1,
      'weirgate_decisions_total{limit="x",outcome="refused"}': 2,
      'weirgate_keys_held{limit="x"}': 1,
    });
  });
});

describe('keys', () => {
  test('are counted once, for as long as any limiter watches their store', async () => {
    const [store, metrics] = [memoryStore({ maxKeys: 10 }), createMetrics()];
    const [a, b] = ['a', 'b'].map((name) => createLimiter({ name, rate: '10/h', store, metrics }));
    await repeat(15, (i) => a.consume(`${i}`));
    expect(await scrape(metrics)).toMatchObject({
      'weirgate_keys_held{limit="a"}': 10,
      'weirgate_keys_evicted_total{limit="a"}': 5,
    });
    a.close();
    await repeat(12, (i) => b.consume(`${i}`));
    expect((await scrape(metrics))['weirgate_keys_held{limit="b"}']).toBe(10);
    b.close();
    expect(await scrape(metrics)).toMatchObject({
      'weirgate_keys_held{limit="b"}': 0,
      'weirgate_keys_evicted_total{limit="b"}': 2,
    });
  });

  test('overflow when an estimate refuses them', async () => {
    const { limiter, metrics } = observed({ rate: '1/h', store: memoryStore({ maxKeys: 2 }) });
    await repeat(5, (i) => limiter.consume(`${i}`));
    await repeat(5, (i) => limiter.consume(`${i}`));
    expect(await scrape(metrics)).toMatchObject({
      'weirgate_keys_evicted_total{limit="default"}': 3,
      'weirgate_key_overflows_total{limit="default"}': 3,
    });
  });

  test('add no series, even a million of them', async () => {
    const { limiter, metrics } = observed({ rate: '10/h' });
    limiter.consume('first');
    const before = Object.keys(await scrape(metrics));
    for (let i = 1; i < 1_000_000; i++) limiter.consume(`key-${i}`);
    const after = await scrape(metrics);
    expect(after['weirgate_keys_held{limit="default"}']).toBe(1_000_000);
    expect(Object.keys(after)).toEqual(before);
  });
});

describe('the limits in use', () => {
  const inUse = (name, options) => ({ limit: limitOf({ rate: '10/h', ...options }, name) });
  const decideOn = (metrics, store, limit) => {
    const charges = [{ limit, key: 'k', cost: 1 }];
    metrics.decided(store.consume(charges), charges);
  };

  test('start at 0, keep their counts over a reload, and stay away once gone', async () => {
    const [metrics, store] = [new Metrics(), memoryStore()];
    const [kept, gone] = [inUse('kept'), inUse('gone', { sync: 'leased' })];
    metrics.watch(store);
    metrics.useLimits([kept, gone]);
    const first = await scrape(metrics);
    expect(first).toMatchObject({
      'weirgate_decisions_total{limit="kept",outcome="refused"}': 0,
      'weirgate_bucket_fill_ratio_count{limit="kept"}': 0,
      'weirgate_wasted_tokens_total{limit="gone"}': 0,
    });
    expect(first['weirgate_wasted_tokens_total{limit="kept"}']).toBeUndefined();

    decideOn(metrics, store, kept.limit);
    metrics.useLimits([inUse('kept')]);
    decideOn(metrics, store, inUse('kept', { rate: '99/h' }).limit);
    decideOn(metrics, store, gone.limit);
    const second = await scrape(metrics);
    expect(second['weirgate_decisions_total{limit="kept",outcome="allowed"}']).toBe(2);
    expect(Object.keys(second).filter((name) => name.includes('gone'))).toEqual([]);

    metrics.useLimits([gone]);
    expect(
      (await scrape(metrics))['weirgate_decisions_total{limit="gone",outcome="allowed"}'],
    ).toBe(0);
  });

  test('have a gauge if they are global, which follows the refill while idle', async () => {
    const [metrics, store, time] = [new Metrics(), memoryStore(), virtualTime()];
    const all = { ...inUse('all', { rate: '10/10s' }), global: true };
    const gauges = async () =>
      Object.entries(await scrape(metrics)).filter(([name]) => name.includes('global_fill'));
    store.useClock(() => time.now * 1000);
    metrics.watch(store);
    metrics.useLimits([all, inUse('each')]);
    store.consume([{ limit: all.limit, key: 'global', cost: 8 }]);
    expect(await gauges()).toEqual([['weirgate_global_fill_ratio{limit="all"}', 0.2]]);
    time.now += 5000;
    expect(await gauges()).toEqual([['weirgate_global_fill_ratio{limit="all"}', 0.7]]);
    metrics.useLimits([]);
    expect(await gauges()).toEqual([]);
  });
});

test('a gateway reports its upstreams and its rejections', async () => {
  const upstream = await startUpstream((request, response) => {
    if (request.url === '/cut') response.destroy();
    else if (request.url !== '/never')
      response.writeHead(Number(request.url.slice(1)), { 'x-cost': 'many' }).end();
  });
  const silent = await startUpstream(() => {});
  const text = policyText({
    routes: [
      { match: { path: '/never' }, upstream: { url: silent.url, timeout: '50ms' } },
      { match: { path: '/:status' }, upstream: upstream.url },
    ],
    limits: { x: { rate: '100/h', settle: 'header:x-cost', match: { path: '/200' } } },
  });
  const [policy, metrics] = [await loadPolicy(policyFile(text), {}), new Metrics()];
  const gateway = new Gateway(policy, memoryStore(), metrics);
  const server = new HttpServer(undefined, gateway.handle.bind(gateway), metrics);
  const url = await server.listen(policy.listen);
  onTestFinished(() => server.drain(0).then(() => gateway.close()));
  const forwarded = { path: '/201', headers: { 'x-forwarded-for': '192.0.2.1' } };
  expect(
    await statusesOf(url, '/200', forwarded, '/503', '/799', '/cut', '/never', '/a/b'),
  ).toEqual([200, 201, 503, 799, 502, 504, 404]);
  const own = `upstream="${upstream.url}"`;
  expect(await scrape(metrics)).toMatchObject({
    [`weirgate_upstream_duration_seconds_count{${own}}`]: 4,
    [`weirgate_upstream_responses_total{${own},status="2xx"}`]: 2,
    [`weirgate_upstream_responses_total{${own},status="4xx"}`]: 0,
    [`weirgate_upstream_responses_total{${own},status="5xx"}`]: 1,
    [`weirgate_upstream_responses_total{${own},status="other"}`]: 1,
    [`weirgate_upstream_failures_total{${own},kind="connection"}`]: 1,
    [`weirgate_upstream_failures_total{upstream="${silent.url}",kind="timeout"}`]: 1,
    'weirgate_rejections_total{code="NO_ROUTE"}': 1,
    weirgate_ignored_forwarded_for_total: 1,
    'weirgate_unreadable_costs_total{limit="x"}': 1,
  });
});

test('workers add up, and the worst of them speaks for a reload', async () => {
  const workers = [true, false].map((succeeded) => {
    const { limiter, metrics } = observed({ name: 'x', rate: '10/h' });
    limiter.consume('a');
    metrics.reloaded(!succeeded);
    metrics.reloaded(succeeded);
    metrics.keysUnavailable(new Error());
    if (!succeeded) metrics.failed(new Error());
    return metrics.registry.getMetricsAsJSON();
  });
  const registry = AggregatorRegistry.aggregate(await Promise.all(workers));
  expect(await scrape({ registry })).toMatchObject({
    'weirgate_requests_total{outcome="allowed"}': 2,
    'weirgate_bucket_fill_ratio_bucket{limit="x",le="0.9"}': 2,
    'weirgate_keys_held{limit="x"}': 2,
    'weirgate_reloads_total{outcome="succeeded"}': 2,
    'weirgate_reloads_total{outcome="failed"}': 2,
    weirgate_last_reload_successful: 0,
    weirgate_fleet_nodes: 1,
    weirgate_jwks_failures_total: 2,
    weirgate_internal_errors_total: 1,
  });
});

describe('createMetrics', () => {
  test.each([Registry.PROMETHEUS_CONTENT_TYPE, Registry.OPENMETRICS_CONTENT_TYPE])(
    'adds to a registry of the type %s',
    async (type) => {
      const registry = new Registry(type);
      registry.setDefaultLabels({ app: 'shop' });
      observed({ name: 'x', rate: '1/h' }, createMetrics({ registry })).limiter.consume('a');
      expect(await scrape({ registry })).toMatchObject({
        'weirgate_requests_total{outcome="allowed",app="shop"}': 1,
        'weirgate_bucket_fill_ratio_count{limit="x",app="shop"}': 1,
      });
    },
  );

  test.each([
    [{ nearLimitRatio: 80 }, /from 0 to 1/],
    [{ nearLimitRatio: '0.5' }, /from 0 to 1/],
    [{ registry: {} }, /prom-client Registry/],
    [{ register: new Registry() }, /"register" is not one of the options/],
  ])('rejects bad options, %#', (options, message) => {
    expect(() => createMetrics(options)).toThrow(message);
  });
});
