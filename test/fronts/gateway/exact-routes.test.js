import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { loadPolicy } from '../../../src/config/load.ts';
import { policyFile } from '../../support/files.js';
import { call, startUpstream } from '../../support/http.js';
import { gatewayFor } from '../../tools/import/support.js';

/** Which of two upstreams gets each request, or else its status. */
async function takers(route, requests) {
  const [own, other] = await Promise.all(
    ['route', 'other'].map((name) =>
      startUpstream((_, response) => response.setHeader('x-by', name).end()),
    ),
  );
  const policy = {
    upstream: other.url,
    routes: [{ ...route, upstream: own.url }],
    limits: { all: { rate: '100/s' } },
  };
  const gateway = await gatewayFor(await loadPolicy(policyFile(stringify(policy))));
  const entries = requests.map(async (request) => {
    const [path, method] = request.split(' ').reverse();
    const { headers, status } = await call(gateway, path, { method });
    return [request, headers['x-by'] ?? status];
  });
  return Object.fromEntries(await Promise.all(entries));
}

const match = { method: 'GET', path: ['/api/*', '/login', '/caf%C3%A9'] };

test.each([
  [{ match }, { '/API/x': 'route', '/api': 'route', '/login/': 'route', 'HEAD /login': 'route' }],
  [
    { match, exact: true },
    {
      ...{ '/API/x': 'other', '/api': 'other', '/login/': 'other', 'HEAD /login': 'other' },
      ...{ '/api/': 'route', '/login': 'route', '/caf%c3%a9': 'route', '/login;x': 'other' },
      ...{ '//%61pi/x': 'route', '/x/../api/.': 'route', '/api/../x': 'other' },
      ...{ '/api%2Fx': 400, '/login%0A': 400, '/api/a%2Fb': 'route' },
    },
  ],
  [
    { match: { path: '/api/*' }, exact: true, stripPrefix: '/api' },
    { '/api/x': 'route', '/x/../api/x': 400 },
  ],
  [{ except: { path: '/api' } }, { '/API/': 'other', '/api/x': 'route' }],
  [
    { except: { path: '/api' }, exact: true },
    { '/api': 'other', '/api/': 'route' },
  ],
])('the route %j', async (route, expected) => {
  expect(await takers(route, Object.keys(expected))).toEqual(expected);
});
