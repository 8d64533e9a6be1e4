import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openPage } from '../support/browser.js';
import { ROOT } from '../support/files.js';
import { startGateway } from '../support/gateway.js';
import { call, startUpstream } from '../support/http.js';

/** A site that serves the built modules as they are, with no bundler. */
const startSite = () =>
  startUpstream(async ({ url }, response) => {
    if (!url.endsWith('.js')) return response.writeHead(200, { 'content-type': 'text/html' }).end();
    const source = await readFile(join(ROOT, 'dist', url));
    response.writeHead(200, { 'content-type': 'text/javascript' }).end(source);
  });

// As text, which the test runner does not rewrite.
const threePosts = (api) => `(async () => {
  const { createFetch } = await import('/client.js');
  const refusals = [];
  const onRetry = async ({ response }) =>
    refusals.push([response.headers.get('retry-after'), (await response.json()).error.code]);
  const paced = createFetch({ baseDelay: '20ms', onRetry });
  const post = (body) => ({ method: 'POST', headers: { 'x-api-key': 'k' }, body });
  const responses = await Promise.all([
    paced('${api}/', post('a')),
    paced('${api}/', post(new TextEncoder().encode('b'))),
    paced(new Request('${api}/', post('c'))),
  ]);
  const remaining = responses[0].headers.get('x-ratelimit-remaining');
  return { bodies: await Promise.all(responses.map((r) => r.text())), refusals, remaining };
})()`;

test('a page on an allowed origin reads its 429s and retries, and no other page can', async () => {
  const [site, other] = [await startSite(), await startSite()];
  const upstream = await startUpstream((request, response) => request.pipe(response));
  const limits = { client: { rate: '1/2s', burst: 2 } };
  const { url } = await startGateway({ upstream: upstream.url, cors: site.url, limits });
  const page = await openPage();

  await page.goto(site.url);
  const { bodies, refusals, remaining } = await page.evaluate(threePosts(url));
  expect(bodies).toEqual(['a', 'b', 'c']);
  expect(refusals).toEqual([[expect.stringMatching(/^[12]$/), 'RATE_LIMIT_EXCEEDED']]);
  expect(remaining).toMatch(/^[01]$/);
  expect(upstream.requests.map(({ method }) => method)).toEqual(['POST', 'POST', 'POST']);

  await page.goto(other.url);
  await expect(page.evaluate(`fetch('${url}/')`)).rejects.toThrow(/Failed to fetch/);
});

test("cors leaves an upstream's own choice alone, and reaches the gateway's 502", async () => {
  const upstream = await startUpstream((_, response) =>
    response.writeHead(200, { 'Access-Control-Allow-Origin': '*', vary: 'accept' }).end(),
  );
  const cors = { origins: 'HTTPS://App.test:443/', credentials: true };
  const { url } = await startGateway({ upstream: upstream.url, cors });
  const fromPage = async () =>
    (await call(url, '/', { headers: { origin: 'https://app.test' } })).headers;
  const headers = await fromPage();
  expect(headers).toMatchObject({ 'access-control-allow-origin': '*', vary: 'origin, accept' });
  expect(headers).not.toHaveProperty('access-control-allow-credentials');
  upstream.stop();
  expect(await fromPage()).toMatchObject({
    'access-control-allow-origin': 'https://app.test',
    'access-control-allow-credentials': 'true',
  });
});

test.each([false, true])(
  'with credentials: %s, the policy alone decides on cookies',
  async (credentials) => {
    const upstream = await startUpstream((_, response) =>
      response.setHeader('access-control-allow-credentials', 'true').end(),
    );
    const origin = 'https://app.test';
    const { url } = await startGateway({
      upstream: upstream.url,
      cors: { origins: origin, credentials },
    });
    const { headers } = await call(url, '/', { headers: { origin } });
    expect(headers['access-control-allow-credentials']).toBe(credentials ? 'true' : undefined);
  },
);
