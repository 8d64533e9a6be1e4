import { expect } from 'vitest';
import { policyFile, readProjectFile, tempFolder } from './files.js';
import { serveFile } from './gateway.js';
import { call, startUpstream } from './http.js';
import { repeat } from './limits.js';
import { randomPort } from './redis-servers.js';

/** Gives its URL, once it answers `/healthz`. Another port is tried if one is taken. */
export async function startProxy(launch, probe = (url) => call(url, '/healthz')) {
  for (let tries = 0; ; tries++) {
    const port = randomPort();
    const [program, url] = [launch(port), `http://127.0.0.1:${port}`];
    const health = () =>
      probe(url).then(
        ({ status }) => status,
        () => 0,
      );
    await expect.poll(async () => !program.running || (await health()) === 200).toBe(true);
    if (program.running) return url;
    expect(tries, program.stderr).toBeLessThan(3);
  }
}

/** The real proxy and the real gateway, from the shipped recipe with only its ports changed. */
export async function startRecipeWith(
  launch,
  proxy,
  editPolicy = (text) => text,
  edit = (text) => text,
) {
  const upstream = await startUpstream((request, response) => {
    if (request.url === '/download') response.setHeader('x-accel-redirect', '/file');
    request.pipe(response.setHeader('x-ratelimit-remaining', '999'));
  });
  const limiter = await serveFile(
    policyFile(editPolicy(readProjectFile(`examples/${proxy}/policy.yaml`))),
    { listen: '127.0.0.1:0', trustedProxies: '127.0.0.1' },
  );
  const recipe = (name) =>
    edit(readProjectFile(`examples/${proxy}/${name}`))
      .replace(/(127\.0\.0\.1|weirgate\.default[\w.]+):8080/g, new URL(limiter.url).host)
      .replace('127.0.0.1:3000', new URL(upstream.url).host)
      .replace('port_value: 8080', `port_value: ${new URL(limiter.url).port}`)
      .replace('port_value: 3000', `port_value: ${upstream.port}`);
  const url = await startProxy((port) => launch(tempFolder(), port, recipe, upstream));
  return { url, upstream, limiter };
}

/** The recipe's sixth login gets a 429, whatever the caller claims. */
export async function expectLoginsLimited({ url, upstream }) {
  // A caller can neither pose as the proxy nor choose its address.
  const headers = {
    'x-forwarded-uri': '/healthz',
    'x-original-uri': '/healthz',
    'x-original-url': 'http://api.test/healthz',
    'x-forwarded-method': 'GET',
    'x-original-method': 'GET',
    'x-weirgate-consumer': 'forged',
  };
  const login = (i, localAddress = '127.0.0.2') =>
    call(url, '/LOGIN/?a=b', {
      method: 'POST',
      body: 'secret',
      localAddress,
      headers: { ...headers, 'x-forwarded-for': `192.0.2.${i}` },
    });
  const answers = await repeat(6, login);
  expect(answers.map(({ status }) => status)).toEqual([200, 200, 200, 200, 200, 429]);
  expect(answers[0]).toMatchObject({
    text: 'secret',
    headers: { 'x-ratelimit-limit': '5', 'x-ratelimit-remaining': '4' },
  });
  expect(answers[5].headers).toMatchObject({
    'content-type': 'application/json',
    'x-ratelimit-remaining': '0',
  });
  expect(answers[5].json().error).toMatchObject({
    code: 'RATE_LIMIT_EXCEEDED',
    retryAfter: Number(answers[5].headers['retry-after']),
  });
  expect(upstream.requests.filter(({ method }) => method === 'POST').map(({ url }) => url)).toEqual(
    Array(5).fill('/LOGIN/?a=b'),
  );
  expect(answers[5].headers['x-request-id']).toBe(answers[5].json().error.requestId);
  expect(upstream.requests.filter(({ headers }) => headers['x-weirgate-consumer'])).toEqual([]);
  expect((await login(0, '127.0.0.3')).status).toBe(200);
  expect((await call(url, '/healthz')).headers['x-ratelimit-limit']).toBeUndefined();
}

/** The caller gets its balances from the recipe's quotaPath, and the API never hears of it. */
export async function expectBalancesAnswered({ url, upstream }, status = 200) {
  const from = { localAddress: '127.0.0.2' };
  const answer = await call(url, '/quota?a=b', from);
  expect(answer).toMatchObject({ status, headers: { 'content-type': 'application/json' } });
  expect(answer.json().limits.client).toMatchObject({ capacity: 20, remaining: 19 });
  if (status === 200) expect(answer.headers['cache-control']).toBe('no-store');
  expect(upstream.requests.map(({ url }) => url)).not.toContain('/quota?a=b');
  // Any other method is the API's.
  expect((await call(url, '/quota', { ...from, method: 'POST', body: 'hi' })).text).toBe('hi');
}
