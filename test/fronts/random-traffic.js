// Random policies and requests, to which every front must give the same answers.
import { consumer } from '../support/callers.js';
import { call } from '../support/http.js';

export const ORIGIN = 'https://app.test';
export const HEADERS = ['x-api-key', 'x-team', 'origin', 'access-control-request-method'];

/** A plain one has only what a middleware can say. No token comes back while a test runs. */
export function randomPolicy(draw, isPlain) {
  const pick = (...choices) => choices[draw(choices.length)];
  const limit = () => ({
    rate: `${pick(2, 4, 9, 25)}/3650d`,
    algorithm: pick('token-bucket', 'fixed-window', 'sliding-log', 'sliding-window'),
    cost: pick(1, 1, 1, 0, 2, 5),
    shadow: draw(5) === 0,
    by: pick(
      'ip',
      'header:x-team',
      ...(isPlain ? [] : ['consumer', 'tenant', 'global', 'query:k']),
    ),
    ...(!isPlain && {
      match: pick(undefined, { path: '/a/*' }, { method: 'POST' }, { header: 'x-team' }),
      plans: pick(undefined, { pro: 'unlimited' }),
    }),
  });
  return {
    trustedProxies: 1,
    limits: Object.fromEntries(Array.from({ length: 1 + draw(3) }, (_, i) => [`l${i}`, limit()])),
    exempt: pick(undefined, [{ path: '/healthz' }]),
    ...(!isPlain && {
      consumers: {
        ...consumer('ann', { tenant: 't', plan: 'pro' }),
        ...consumer('bob', { tenant: 'u' }),
      },
      unknownCallers: pick('limit', 'refuse'),
      public: pick(undefined, [{ path: '/login' }]),
    }),
  };
}

/** It matches every random queue, and is never answered while a test runs. */
export const HOLDER = {
  method: 'POST',
  path: '/a/held',
  ip: '192.0.2.9',
  headers: { 'x-api-key': 'key-bob', 'x-team': 'green' },
};

/** Each has room for all, or has one seat that HOLDER takes, so no answer depends on timing. */
export function randomQueues(draw, isPlain) {
  const pick = (...choices) => choices[draw(choices.length)];
  const queue = () => ({
    algorithm: 'fair-queue',
    max: 100,
    maxWait: '0ms',
    shadow: draw(4) === 0,
    by: pick('ip', 'header:x-team', ...(isPlain ? [] : ['consumer', 'query:k'])),
    ...(!isPlain && {
      match: pick(undefined, { path: '/a/*' }, { method: 'POST' }, { header: 'x-team' }),
      except: pick(undefined, { path: '/login' }),
      plans: pick(undefined, { pro: 'unlimited' }),
      priority: pick(undefined, { high: { path: '/a/*' }, low: { method: 'POST' } }),
    }),
  });
  const queues = Array.from({ length: 1 + draw(3) }, queue);
  const first = queues.find(({ shadow }) => !shadow);
  for (const each of queues) if (each.shadow || each === first) each.max = pick(1, 1, 100);
  return Object.fromEntries(queues.map((each, i) => [`q${i}`, each]));
}

export function randomRequest(draw) {
  const pick = (...choices) => choices[draw(choices.length)];
  const method = pick('GET', 'GET', 'POST', 'OPTIONS');
  const values = [
    pick('', 'key-ann', 'key-bob', 'wrong'),
    pick('', 'red', 'blue'),
    ...(method === 'OPTIONS'
      ? pick(['', ''], [ORIGIN, 'POST'], ['https://other.test', 'POST'])
      : ['', '']),
  ];
  const many = Array.from({ length: 17 }, (_, i) => `k=${i}`).join('&');
  const path =
    pick('/a/1', '/A//2', '/b/../a/3', '/login', '/healthz', '/b') +
    pick('', '', '?k=1', '?k=1&k=2', `?${many}`);
  const headers = Object.fromEntries(
    HEADERS.map((name, i) => [name, values[i]]).filter(([, value]) => value),
  );
  return { method, path, ip: `192.0.2.${1 + draw(3)}`, headers };
}

/** Each answer's status, and the tokens that it says are left. `server` is a URL, or a connection of HTTP/2. */
export async function answersOf(
  server,
  requests,
  optionsOf = ({ method, path }) => ({ method, path }),
) {
  const send = server.call ?? ((...request) => call(server, ...request));
  const answers = [];
  for (const request of requests) {
    const { path, method, headers } = optionsOf(request);
    const sent = { ...request.headers, ...headers, 'x-forwarded-for': request.ip };
    const answer = await send(path, { method, headers: sent });
    answers.push([answer.status, answer.headers['x-ratelimit-remaining']]);
  }
  return answers;
}
