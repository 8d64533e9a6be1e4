// The random policies, callers and upstream of invariants.test.js.
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { consumer } from '../support/callers.js';
import { open, startUpstream } from '../support/http.js';
import { connectHttp2, startHttp2Upstream } from '../support/http2.js';

export const QUOTA = 1000;
const CHAT = '/v1/chat/completions';

const pickerOf =
  (draw) =>
  (...choices) =>
    choices[draw(choices.length)];

/** Each is in about half of the policies. */
const FEATURES = {
  slots: (pick) => ({ algorithm: 'concurrency', max: pick(2, 3, 5), by: 'global' }),
  seats: (pick) => ({
    algorithm: 'fair-queue',
    max: pick(1, 2, 'auto'),
    maxWait: pick('40ms', '5s'),
    by: pick('ip', 'tenant', 'body:name'),
    priority: { low: { method: 'DELETE' } },
  }),
  shadowSeats: () => ({ algorithm: 'fair-queue', max: 1, maxWait: '40ms', shadow: true }),
  address: (pick) => ({
    rate: `${pick(6, 100)}/365d`,
    algorithm: pick('token-bucket', 'sliding-log'),
  }),
  queue: () => ({ rate: '100/s', burst: 1, queue: 6, by: 'global' }),
  name: (pick) => ({
    rate: `${pick(2, 50)}/365d`,
    by: 'body:name',
    match: { path: '/login' },
    shadow: pick(false, false, true),
  }),
  deletes: (pick) => ({ rate: `${pick(1, 50)}/365d`, by: 'global', match: { method: 'DELETE' } }),
  slowDeletes: () => ({ rate: '20/s', burst: 1, queue: 3, match: { method: 'DELETE' } }),
  money: () => ({ rate: '$5/365d', by: 'tenant', match: { path: CHAT } }),
  tokens: () => ({ rate: '100000/365d', by: 'tenant', tokens: 'total', match: { path: CHAT } }),
  cost: () => ({ rate: '1000/365d', cost: 5, settle: 'header:x-cost', refundOn: '5xx' }),
};

export function randomScenario(draw, upstream) {
  const pick = pickerOf(draw);
  const chosen = Object.entries(FEATURES).filter(([name]) => draw(name === 'slots' ? 4 : 2) > 0);
  const limits = Object.fromEntries(chosen.map(([name, limitOf]) => [name, limitOf(pick)]));
  limits.quota = { rate: `${QUOTA}/3650d`, algorithm: 'sliding-log', by: 'tenant' };
  return {
    settings: {
      upstream,
      limits,
      consumers: consumer('ci', { tenant: 'acme' }),
      prices: { '*': { input: 1, output: 2 } },
      decisionLog: 'all',
      maxWaiting: pick(3, 100),
    },
    sizes: pick(undefined, undefined, { maxConnections: 6 }, { maxBuffered: 400_000 }),
    usesRedis: draw(3) === 0,
  };
}

const FORM = { 'content-type': 'application/x-www-form-urlencoded' };
const long = 'x'.repeat(150_000);

const REQUESTS = [
  () => ({ method: 'GET', path: '/' }),
  () => ({ method: 'DELETE', path: '/' }),
  (pick) => ({ path: '/login', body: pick('{"name":"ann"}', `{"name":"bob","a":"${long}"}`, '{') }),
  () => ({ path: '/login', body: gzipSync('name=ann'), headers: { 'content-encoding': 'gzip' } }),
  (pick) => ({
    path: '/form',
    headers: FORM,
    body: pick('_method=delete', `a=${long}`, `a=${long}&_method=delete&b=${long}`),
  }),
  (pick) => ({ path: CHAT, body: JSON.stringify({ stream: pick(true, false), max_tokens: 9 }) }),
];

/** Gives a function that sends some requests in turn, and resolves to their ids and statuses. */
export function randomCaller(draw, number, count) {
  const pick = pickerOf(draw);
  const plans = Array.from({ length: count }, (_, i) => ({
    ...pick(...REQUESTS)(pick),
    id: `${number}-${i}`,
    answer: pick('whole', 'whole', 'whole', 'stream', 'error', 'reset', 'cut'),
    workMs: pick(0, 5, 30, 150),
    leaves: pick(undefined, undefined, undefined, 'soon', 'in its upload', 'at the head'),
    pauseMs: draw(20),
  }));
  const localAddress = `127.0.0.${1 + (number % 3)}`;
  const usesHttp2 = draw(2) === 0;
  return async (url) => {
    const answers = [];
    const sender = usesHttp2 ? overHttp2(url, localAddress) : overHttp1(url, localAddress);
    for (const plan of plans) {
      answers.push({ id: plan.id, status: await play(sender, plan) });
      await sleep(plan.pauseMs);
    }
    sender.close();
    return answers;
  };
}

/** `begin` gives a request to write to, and a function that gives it up. */
const overHttp1 = (url, localAddress) => ({
  begin(path, options, onHead) {
    const request = open(url, path, { ...options, localAddress });
    request.on('response', (response) =>
      onHead(response.on('error', () => {}).resume().statusCode),
    );
    return [request, () => request.destroy()];
  },
  close() {},
});

function overHttp2(url, localAddress) {
  const createConnection = () =>
    connect({ port: new URL(url).port, host: '127.0.0.1', localAddress });
  let connection;
  return {
    begin(path, { method, headers }, onHead) {
      if (!connection || connection.session.closed || connection.session.destroyed)
        connection = connectHttp2(url, { createConnection });
      const aborting = new AbortController();
      const stream = connection.open(path, { method, headers, signal: aborting.signal });
      stream.on('response', (head) => onHead(head[':status'])).resume();
      return [stream, () => aborting.abort()];
    },
    close: () => connection.session.destroy(),
  };
}

async function play(sender, plan) {
  const { method = 'POST', path, body = '', leaves, pauseMs } = plan;
  const headers = {
    ...plan.headers,
    'x-api-key': 'key-ci',
    'x-request-id': plan.id,
    'x-answer': `${plan.answer} ${plan.workMs}`,
  };
  let status;
  const [request, leave] = sender.begin(path, { method, headers }, (sent) => {
    status = sent;
    if (leaves === 'at the head') leave();
  });
  const closed = new Promise((resolve) => request.on('close', resolve));
  if (body) request.write(body.slice(0, -1));
  await sleep(pauseMs);
  if (leaves === 'in its upload') leave();
  else if (request.writable) request.end(body.slice(-1));
  if (leaves === 'soon') await sleep(pauseMs).then(leave);
  await closed;
  return status;
}

const event = (data) => `data: ${JSON.stringify(data)}\n\n`;
const USAGE = { usage: { prompt_tokens: 3, completion_tokens: 4 }, choices: [] };

/** Like most servers, it works on a whole request until it answers, whether or not anyone waits. */
export async function startWorkingUpstream(protocol) {
  const state = { working: 0, mostAtOnce: 0, begun: new Set(), whole: new Set() };
  const { url } = await (protocol === 'http2' ? startHttp2Upstream : startUpstream)(
    (request, response) => {
      const { 'x-request-id': id, 'x-answer': asked } = request.headers;
      const [answer, workMs] = asked.split(' ');
      state.begun.add(id);
      const breakOff = () =>
        request.stream
          ? request.stream.destroy(new Error('broken'))
          : request.socket.resetAndDestroy();
      request.resume().on('end', async () => {
        if (request.aborted) return;
        state.whole.add(id);
        state.mostAtOnce = Math.max(state.mostAtOnce, ++state.working);
        await sleep(Number(workMs));
        state.working--;
        if (answer === 'reset') return breakOff();
        response.statusCode = answer === 'error' ? 500 : 200;
        response.setHeader('x-cost', 2);
        if (answer === 'whole' || answer === 'error') return response.end(JSON.stringify(USAGE));
        response.setHeader('content-type', 'text/event-stream');
        response.write(event({ choices: [{ delta: { content: 'a' } }] }));
        await sleep(20);
        return answer === 'cut' ? breakOff() : response.end(event(USAGE));
      });
    },
  );
  return Object.assign(state, { url });
}
