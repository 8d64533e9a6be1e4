import { expect, test } from 'vitest';
import { call, startUpstream, statusesOf } from '../../support/http.js';
import { startNginx } from '../../support/nginx.js';
import { seededDraws } from '../../support/random.js';
import { randomPort } from '../../support/redis-servers.js';
import { randomConfig, randomRequest } from './random-nginx.js';
import { randomRoutes, randomVisit } from './random-nginx-routes.js';
import { gatewayFor, imported } from './support.js';

const SEEDS = Number(process.env.NGINX_SEEDS ?? 15);
const REQUESTS = 80;

test.each(Array.from({ length: SEEDS }, (_, i) => i + 1))(
  'random configuration %i gives the statuses that nginx gives',
  async (seed) => {
    const draw = seededDraws(Math.imul(seed, 0x9e3779b1));
    const upstream = await startUpstream();
    const httpBlock = randomConfig(draw, upstream.url);
    const requests = Array.from({ length: REQUESTS }, () => randomRequest(draw));
    const nginx = await startNginx(httpBlock);
    const original = httpBlock('80');
    const { config, text, losses } = await imported('nginx', original);
    const expected = await statusesOf(nginx.url, ...requests);
    const statuses = await statusesOf(await gatewayFor(config), ...requests);

    expect(
      losses.filter((loss) => !/limits any request|spares no path with an escape/.test(loss)),
      original,
    ).toEqual([]);
    const first = statuses.findIndex((status, i) => status !== expected[i]);
    expect(statuses, `${original}\n${text}\n${JSON.stringify(requests[first])}`).toEqual(expected);
  },
);

test.each(Array.from({ length: SEEDS * 2 }, (_, i) => i + 1))(
  'random routes and guards %i send no request where nginx does not',
  async (seed) => {
    const draw = seededDraws(Math.imul(seed, 0x85ebca6b));
    const isLossy = seed % 2 === 0;
    const upstreams = await Promise.all(['first', 'second', 'private'].map(startEcho));
    const httpBlock = randomRoutes(draw, upstreams, `127.0.0.1:${randomPort()}`, isLossy);
    const nginx = await startNginx(httpBlock);
    const original = httpBlock('80');
    const { config, text, losses } = await imported('nginx', original);
    const gateway = await gatewayFor(config);
    const context = (visit) => `${original}\n${text}\n${JSON.stringify(visit)}`;

    for (const visit of Array.from({ length: REQUESTS }, () => randomVisit(draw))) {
      const [expected, got] = await Promise.all(
        [nginx.url, gateway].map((url) => echoOf(url, visit)),
      );
      // A limit that closes a path also closes its odd spellings.
      const isOdd = /[A-Z%;]|\/\/|\/\.\.|login\/|^\/(a|s|v1|a\/b)(\?|$)/.test(visit.path);
      if (got || !(isOdd || (isLossy && losses.length > 0)))
        expect(got, context(visit)).toBe(expected);
    }
  },
);

/** An upstream that says in a header who it is and what it got. */
async function startEcho(name) {
  const { url } = await startUpstream(({ url, headers }, response) => {
    // nginx tidies a Host or a path that it rebuilds, and Weirgate passes them on as they came.
    const host = headers.host.toLowerCase().replace(/\.?(:8080)?$/, '');
    const path = decodeURI(url).replace('//', '/').replace('\n', '');
    response.setHeader('x-echo', `${name} ${host} ${path}`).end();
  });
  return url;
}

const echoOf = async (url, { path, ...options }) =>
  (await call(url, path, options)).headers['x-echo'];

test('limit_conn refuses the requests that nginx refuses', async () => {
  const held = [];
  const upstream = await startUpstream((request, response) =>
    request.url === '/slow/held' ? held.push(response) : response.end(),
  );
  const httpBlock = (
    address,
  ) => `access_log off; limit_conn_zone $binary_remote_addr zone=slots:64k;
    server { listen ${address}; limit_conn_status 429;
      location /slow/ { limit_conn slots 2; proxy_pass ${upstream.url}; }
      location / { proxy_pass ${upstream.url}; } }`;
  const { config } = await imported('nginx', httpBlock('80'));
  for (const url of [(await startNginx(httpBlock)).url, await gatewayFor(config)]) {
    const calls = [call(url, '/slow/held'), call(url, '/slow/held')];
    await expect.poll(() => held.length).toBe(2);
    expect(await statusesOf(url, '/slow/more', '/quick')).toEqual([429, 200]);
    for (const response of held.splice(0)) response.end();
    await Promise.all(calls);
  }
});

test('the upstream gets the paths that nginx sends it', async () => {
  const { url: upstream, requests } = await startUpstream();
  const httpBlock = (address) => `access_log off; limit_req_zone all zone=all:64k rate=1r/s;
    upstream pool { server ${new URL(upstream).host}; }
    server { listen ${address}; limit_req zone=all burst=99 nodelay;
      location /api/ { proxy_pass http://pool/v2/; }
      location /bare/ { proxy_pass http://pool/; }
      location /same/ { proxy_pass http://pool/same/; }
      location = /ping { proxy_pass http://pool/status; }
      location /old/ { rewrite ^/old/(.*)$ /new/$1 break; proxy_pass http://pool; }
      location / { proxy_pass http://pool/site/; } }`;
  const { config, losses, notes } = await imported('nginx', httpBlock('80'));
  expect([...losses, ...notes]).toEqual([expect.stringContaining('add a slash')]);
  const paths = ['/api/a?b=c', '/api/', '/bare/a/b', '/same/a', '/ping', '/old/a', '/', '/other'];
  const seen = async (url) =>
    statusesOf(url, ...paths).then(() => requests.splice(0).map((each) => each.url));
  expect(await seen(await gatewayFor(config))).toEqual(
    await seen((await startNginx(httpBlock)).url),
  );
});
