import { describe, expect, test } from 'vitest';
import { loadOfflinePolicy } from '../../../src/config/offline-policy.ts';
import { replayLogs } from '../../../src/tools/replay/replay.ts';
import { reportHtml } from '../../../src/tools/replay/report/html.ts';
import { reportText } from '../../../src/tools/replay/report/terminal.ts';
import { consumer } from '../../support/callers.js';
import { startGateway } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';
import { combined, fileOf, iso, policyOf } from './logs.js';

const QUEUE = { algorithm: 'fair-queue', max: 1, maxWait: '1min', by: 'consumer' };

async function replay(limits, lines, { settings, fields = {} } = {}) {
  const policy = await loadOfflinePolicy(policyOf(limits, settings));
  return replayLogs({ name: 'policy.yaml', policy }, [fileOf(lines)], {
    fields: new Map(Object.entries(fields)),
    windowMs: 120_000,
    tryAlgorithms: true,
    top: 10,
  });
}

/** Each request is `[second, user, duration in ms, path]`. */
function replayRows(limits, requests, settings) {
  const rows = requests.map(([at, user, ms, path = '/']) =>
    [iso(at), '192.0.2.1', user, ms, path].join(),
  );
  const fields = { key: 'user', ms: 'took', address: 'ip' };
  return replay(limits, ['time,ip,user,took,path', ...rows], { settings, fields });
}

const times = (count, request) => Array.from({ length: count }, () => request);
const clientIn = ({ hardestHit }, name) => hardestHit.find((each) => each.name === name);

describe('a fixed max', () => {
  test("seats a polite caller before a flooder's backlog, and sheds at maxWait", async () => {
    const requests = [...times(5, [0, 'flooder', 1000]), [0.5, 'polite', 1000]];
    const report = await replayRows({ backend: { ...QUEUE, maxWait: '2500ms' } }, requests);
    const totals = { requests: 6, allowed: 3, delayed: 2, refused: 3, longestDelayMs: 2000 };
    expect(report).toMatchObject({ ...totals, limits: { backend: totals } });
    expect(clientIn(report, 'polite')).toMatchObject({ delayed: 1, refused: 0 });
    expect(report.peakAfter.second.requests).toBe(1);
    for (const text of [reportText(report), reportHtml(report)])
      expect(text).toMatch(/The fair queue backend.*It turned away 3 after the longest wait/s);
  });

  test('serves high before normal, and low last', async () => {
    const priority = { high: { path: '/pay' }, low: { path: '/report' } };
    const requests = ['/', '/report', '/', '/pay'].map((path, i) => [0, `u${i}`, 1000, path]);
    const { limits } = await replayRows({ backend: { ...QUEUE, priority } }, requests);
    expect(limits.backend.queue.classes).toMatchObject([
      { priority: 'high', longestDelayMs: 1000 },
      { priority: 'normal', longestDelayMs: 2000 },
      { priority: 'low', longestDelayMs: 3000 },
    ]);
  });

  test('shares the seats by weight', async () => {
    const backend = { ...QUEUE, max: 4, maxWait: '1s', plans: { pro: { weight: 3 } } };
    const requests = Array.from({ length: 6000 }, (_, i) => [i / 100, i % 2 ? 'ann' : 'bob', 100]);
    const consumers = { ...consumer('ann', { plan: 'pro' }), ...consumer('bob') };
    const { limits } = await replayRows({ backend }, requests, { consumers });
    const [pro, plain] = limits.backend.queue.classes.map((it) => it.requests - it.refused);
    expect(pro / plain).toBeCloseTo(3, 0);
  });

  test('refunds the other limits of a request that it turns away', async () => {
    const limits = { backend: { ...QUEUE, maxWait: '1s' }, quota: { rate: '2/d' } };
    const requests = [0, 0, 10, 20].map((at) => [at, 'ann', 5000]);
    expect(await replayRows(limits, requests)).toMatchObject({
      allowed: 2,
      limits: { backend: { requests: 3, refused: 1 }, quota: { requests: 4, refused: 1 } },
    });
  });

  test("is asked after a rate's delay, and the two waits add up", async () => {
    const limits = { backend: QUEUE, pace: { rate: '1/s', burst: 1, queue: 5 } };
    expect(await replayRows(limits, times(2, [0, 'ann', 3000]))).toMatchObject({
      longestDelayMs: 3000,
      limits: { backend: { longestDelayMs: 2000 }, pace: { longestDelayMs: 1000 } },
    });
  });

  test('as a shadow, has the same row and touches no request', async () => {
    const backend = { ...QUEUE, maxWait: '1500ms', shadow: true };
    expect(await replayRows({ backend }, times(4, [0, 'ann', 1000]))).toMatchObject({
      delayed: 0,
      refused: 0,
      limits: { backend: { requests: 4, delayed: 1, refused: 2 } },
    });
  });

  test('keeps to maxWaiting', async () => {
    const report = await replayRows({ backend: QUEUE }, times(5, [0, 'a', 10]), { maxWaiting: 2 });
    expect(report.limits.backend.queue.refusedFor['queue-full']).toBe(2);
  });

  test('follows the latency without a maxWait, though the log has no statuses', async () => {
    const requests = [[0, 'a', 10], ...times(2, [1, 'a', 5000])];
    const report = await replayRows({ backend: { ...QUEUE, maxWait: undefined } }, requests);
    expect(report.refused).toBe(1);
  });

  test('has seats for each upstream, which routes may share', async () => {
    const routes = [
      { match: { path: '/a' }, upstream: 'http://one/a' },
      { match: { path: '/b' }, upstream: { url: 'one/b' } },
      { upstream: 'http://two' },
    ];
    const requests = ['/a', '/b', '/c'].map((path) => [0, 'ann', 1000, path]);
    expect(await replayRows({ backend: QUEUE }, requests, { routes })).toMatchObject({
      delayed: 1,
    });
  });

  test('does no work for the time between events', async () => {
    const requests = Array.from({ length: 2000 }, (_, i) => [i * 40_000, 'ann', 80_000_000]);
    const report = await replayRows({ backend: { ...QUEUE, maxWait: '24h' } }, requests);
    expect(report.requests).toBe(2000);
  });
});

describe('what cannot be modelled', () => {
  const firstLines = (report) => reportText(report).split('\n\n')[0];
  const client = { rate: '9/s' };

  test('auto is named in the first lines, and keeps its requests from a later queue', async () => {
    const slow = { ...QUEUE, max: 'auto', match: { path: '/slow' } };
    const requests = ['/slow', '/slow', '/'].map((path) => [0, 'ann', 1000, path]);
    const report = await replayRows({ slow, rest: QUEUE }, requests);
    expect(firstLines(report)).toMatch(/Not replayed.*slow: a replay cannot model max: auto/s);
    expect(report).toMatchObject({ requests: 3, delayed: 0, limits: { rest: { requests: 1 } } });
  });

  test('so is a log without durations', async () => {
    const report = await replay({ backend: { ...QUEUE, by: 'ip' }, client }, [combined(0)]);
    expect(firstLines(report)).toMatch(/backend: the log has no duration/);
  });

  test('a queue is left out if nobody can say what an earlier one takes', async () => {
    const batch = { ...QUEUE, match: { header: 'x-batch' } };
    const { limits } = await replayRows({ batch, rest: QUEUE, client }, [[0, 'ann', 1]]);
    expect(limits.rest.reason).toMatch(/the earlier queue batch/);
  });

  test('it is an error if nothing is left', async () => {
    const backend = { algorithm: 'fair-queue' };
    await expect(replay({ backend }, [combined(0)])).rejects.toThrow(
      /cannot model max: auto.*no duration/,
    );
  });
});

test("the gateway's own decision log replays to what the gateway did", async () => {
  const held = [];
  const upstream = await startUpstream((request, response) =>
    request.url === '/held' ? held.push(response) : setTimeout(() => response.end(), 20),
  );
  const limits = {
    backend: { ...QUEUE, by: 'header:x-who', priority: { low: { header: 'x-batch' } } },
  };
  const settings = { maxWaiting: 4 };
  const gateway = await startGateway({
    upstream: upstream.url,
    decisionLog: 'all',
    limits,
    ...settings,
  });
  const records = () => gateway.logs(/^request$/);
  const as = (who, path, more) => call(gateway.url, path, { headers: { 'x-who': who, ...more } });
  // A log has whole milliseconds, so each step is kept clear of the last.
  const pause = () => new Promise((resolve) => setTimeout(resolve, 20));
  const answers = [as('flooder', '/held')];
  await expect.poll(() => held).toHaveLength(1);
  await pause();
  answers.push(...Array.from({ length: 10 }, () => as('flooder', '/')));
  await expect.poll(records).toHaveLength(6);
  await pause();
  answers.push(as('polite', '/', { 'x-batch': '1' }));
  await expect.poll(records).toHaveLength(7);
  await pause();
  held[0].end();
  await Promise.all(answers);
  await expect.poll(records).toHaveLength(12);

  const lines = records().map((record) => JSON.stringify(record));
  const report = await replay(limits, lines, { settings });
  expect(records().filter(({ allowed }) => !allowed)).toHaveLength(7);
  expect(records().filter(({ queues }) => queues[0].result === 'seated')).toHaveLength(4);
  expect(report).toMatchObject({ requests: 12, delayed: 4, refused: 7 });
  expect(report.limits.backend.queue.classes).toMatchObject([
    { priority: 'normal', refused: 7 },
    { priority: 'low', delayed: 1, refused: 0 },
  ]);

  // With room for all to wait, those that were turned away hold a seat as long as their key's others.
  const { backend } = (await replay(limits, lines)).limits;
  expect(backend).toMatchObject({ delayed: 11, refused: 0, queue: { durationsEstimated: 7 } });
});
