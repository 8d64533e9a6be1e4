// Sends requests through the policies of seeded random files, and compares each with a model of Kong.
// KONG_SEEDS sets how many files are tried.

import { expect, test } from 'vitest';
import { call, startUpstream } from '../../support/http.js';
import { seededDraws } from '../../support/random.js';
import { holder, KEY_AUTH, kong, limiter } from './kong-files.js';
import { gatewayFor } from './support.js';

const SEEDS = Array.from({ length: Number(process.env.KONG_SEEDS ?? 12) }, (_, i) => i + 1);
const ROUTE_PATHS = ['/', '/a', '/a/', '/a/b', '/a/b/', '/ab', '/c', '~/a/\\d+$', '~/c/(x|y)'];
const PATHS = ['/', '/a', '/a/', '/a/7', '/a/b', '/a/b/x', '/a/bc', '/ab', '/ab/x', '/c/x', '/d'];
const SPELLINGS = ['/A', '/A/7', '/a/B/x', '/C/x', '/a/7/', '/a/b/'];
const CONSUMERS = [holder('ann', { acls: [{ group: 'staff' }] }), holder('bob')];

/** Sets of plugins, and whom each lets in. Nobody here has a password. */
const GUARDS = [
  { plugins: [], admits: () => true },
  { plugins: [], admits: () => true },
  { plugins: [KEY_AUTH], admits: (who) => who !== undefined },
  {
    plugins: [KEY_AUTH, { name: 'acl', config: { allow: ['staff'] } }],
    admits: (who) => who === 'ann',
  },
  { plugins: [{ name: 'ip-restriction', config: { allow: ['10.0.0.0/8'] } }], admits: () => false },
  { plugins: [{ name: 'request-termination' }], admits: () => false },
  { plugins: [{ name: 'basic-auth' }], admits: () => false },
];

function randomRoutes(pick) {
  return Array.from({ length: pick([2, 3, 4, 5]) }, (_, i) => {
    const path = pick(ROUTE_PATHS);
    return {
      name: `r${i}`,
      path,
      method: pick([undefined, undefined, 'GET', 'POST']),
      host: pick([undefined, undefined, undefined, 'one.test']),
      strips: !path.startsWith('~') && pick([true, false]),
      guard: pick(GUARDS),
      service: pick([0, 1]),
    };
  });
}

function rankOf({ path, method, host }) {
  const conditions = [method, host].filter(Boolean).length;
  return conditions * 1000 + (host ? 100 : 0) + (path.startsWith('~') ? 50 : path.length);
}

/** Where Kong sends a request, as `SERVICE PATH`. */
function kongSends(routes, { path, method, host, who }) {
  const takes = (route) =>
    (route.method ?? method) === method &&
    (route.host ?? host) === host &&
    (route.path.startsWith('~')
      ? new RegExp(`^${route.path.slice(1)}`).test(path)
      : path.startsWith(route.path));
  const route = routes.toSorted((a, b) => rankOf(b) - rankOf(a)).find(takes);
  if (!route?.guard.admits(who)) return undefined;
  const rest = route.strips ? path.slice(route.path.length) : path;
  return `${route.service} /${rest.replace(/^\//, '')}`;
}

/** A policy cannot strip /a from /ab, and a closed path takes its odd spellings with it. There it may refuse. */
function allowedFor(routes, request) {
  const { path, method } = request;
  const isWithinSegment = (route) =>
    route.strips && /\w$/.test(route.path) && new RegExp(`^${route.path}\\w`, 'i').test(path);
  const isOdd =
    /[A-Z]|\d\/$/.test(path) ||
    method === 'HEAD' ||
    routes.some((route) => route.path === `${path}/`);
  const sent = kongSends(routes, request);
  return isOdd || routes.some(isWithinSegment) ? [sent, undefined] : [sent];
}

test.each(SEEDS)('file %i sends each request where Kong would', async (seed) => {
  const draw = seededDraws(seed * 7919);
  const pick = (items) => items[draw(items.length)];
  const routes = randomRoutes(pick);
  const upstreams = await Promise.all(
    [0, 1].map((i) =>
      startUpstream((request, response) =>
        response.setHeader('x-echo', `${i} ${request.url}`).end(),
      ),
    ),
  );
  const services = upstreams.map(({ url }, i) => ({ name: `s${i}`, url }));
  const { config, text } = await kong({
    services,
    routes: routes.map(({ name, path, method, host, strips, guard, service }) => ({
      name,
      service: `s${service}`,
      paths: [path],
      methods: method && [method],
      hosts: host && [host],
      strip_path: strips,
      plugins: guard.plugins,
    })),
    plugins: [limiter({ day: 1000 })],
    consumers: CONSUMERS,
  });
  const gateway = await gatewayFor(config);

  for (const path of Array(3)
    .fill([...PATHS, ...SPELLINGS])
    .flat()) {
    const [method, host] = [pick(['GET', 'HEAD', 'POST']), pick(['one.test', 'two.test'])];
    const request = { path, method, host, who: pick([undefined, 'ann', 'bob']) };
    const headers = { host, ...(request.who && { apikey: `${request.who}-secret` }) };
    const answer = await call(gateway, path, { method, headers });
    const sent = answer.headers['x-echo'];
    const allowed = allowedFor(routes, request);
    expect(allowed, `${JSON.stringify(request)} ${JSON.stringify(routes)}\n${text}`).toContain(
      sent,
    );
  }
});
