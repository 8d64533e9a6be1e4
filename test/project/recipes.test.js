import { expect, test } from 'vitest';
import { loadPolicy } from '../../src/config/load.ts';
import { Gateway } from '../../src/fronts/gateway/gateway.ts';
import { memoryStore } from '../../src/index.ts';
import { HttpServer } from '../../src/transport/server.ts';
import { examples } from '../support/docs.js';
import { policyFile } from '../support/files.js';
import { call, startUpstream } from '../support/http.js';

const [LOGIN, PLANS, CRAWLERS, GITHUB, STRIPE, GRAPHQL, MCP] = examples('yaml').filter(({ name }) =>
  name.includes('recipes'),
);
const KNOWN = { headers: { authorization: 'Bearer example' } };

/** Serves a recipe on a clock that the test moves. */
async function serve({ code }, { onTestFinished }) {
  const overrides = { upstream: (await startUpstream()).url, trustedProxies: 1 };
  const [policy, store, time] = [
    await loadPolicy(policyFile(code), overrides),
    memoryStore(),
    { ms: 1_800_000_000_000 },
  ];
  store.useClock(() => time.ms * 1000);
  const gateway = new Gateway(policy, store, {});
  const server = new HttpServer(undefined, gateway.handle.bind(gateway), {});
  const url = await server.listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => server.drain(0).then(() => gateway.close()));
  /** Gives how many pass before the first refusal, and that. */
  async function untilRefused(requestAt, stepMs = 0) {
    for (let passed = 0; ; passed++, time.ms += stepMs) {
      const answer = await call(url, ...requestAt(passed));
      if (answer.status !== 200) return { passed, ...answer };
    }
  }
  return { url, time, untilRefused };
}

test('the login stops a guesser, a sprayer and a botnet, and not the user', async (context) => {
  const { url, untilRefused } = await serve(LOGIN, context);
  const login = (address, username) => [
    '/login',
    {
      method: 'POST',
      body: JSON.stringify({ username }),
      headers: { 'x-forwarded-for': `192.0.2.${address}` },
    },
  ];
  expect(await untilRefused(() => login(1, 'ann'))).toMatchObject({
    passed: 5,
    headers: { 'retry-after': '3600' },
  });
  expect((await call(url, ...login(2, 'ann'))).status).toBe(200);
  expect((await untilRefused((i) => login(3, `user${i}`))).passed).toBe(30);
  expect((await untilRefused((i) => login(10 + i, 'bob'))).passed).toBe(100);
});

test('the public API limits guests, paces a tenant, and bills exports', async (context) => {
  const { untilRefused, time } = await serve(PLANS, context);
  expect((await untilRefused(() => ['/'])).passed).toBe(20);
  expect(await untilRefused(() => ['/?api_key=example'])).toMatchObject({ passed: 5, status: 429 });
  time.ms += 1000;
  expect(await untilRefused(() => ['/exports/1', KNOWN], 1000)).toMatchObject({
    passed: 199,
    status: 402,
  });
});

test('crawlers share a bucket, and scanners are banned', async (context) => {
  const { url, untilRefused } = await serve(CRAWLERS, context);
  const crawler = (i) => ({
    headers: { 'user-agent': `Some${i}Bot/1.0`, 'x-forwarded-for': `192.0.2.${i}` },
  });
  expect((await untilRefused((i) => ['/', crawler(i)])).passed).toBe(10);
  expect((await call(url, '/robots.txt', crawler(1))).status).toBe(200);
  expect(await untilRefused(() => ['/old/wp-login.php'])).toMatchObject({
    passed: 2,
    headers: { 'retry-after': '86400' },
  });
});

test("GitHub's limits hold", async (context) => {
  const { untilRefused } = await serve(GITHUB, context);
  expect(await untilRefused(() => ['/'])).toMatchObject({ passed: 60, status: 403 });
  expect((await untilRefused(() => ['/', { ...KNOWN, method: 'POST' }])).passed).toBe(180);
});

test("Stripe's limits hold", async (context) => {
  const { untilRefused } = await serve(STRIPE, context);
  const refusedAt = async (path) => {
    const { passed, headers } = await untilRefused(() => [path, { auth: 'example:' }]);
    return [passed, headers['rate-limited-reason']];
  };
  expect([await refusedAt('/v1/charges/search'), await refusedAt('/v1/charges')]).toEqual([
    [20, 'endpoint-rate'],
    [5, 'global-rate'],
  ]);
});

const post = (path, json, type = 'application/json; charset=utf-8') => [
  path,
  { method: 'POST', body: JSON.stringify(json), headers: { 'content-type': type } },
];

test('GraphQL charges each operation of a batch, and refuses in its own format', async (context) => {
  const { untilRefused } = await serve(GRAPHQL, context);
  const signIn = { operationName: 'Harmless', query: 'mutation { signIn(name: "ann") }' };
  const signIns = await untilRefused(() => post('/graphql', [signIn, signIn]));
  expect(signIns.passed).toBe(2);
  expect(signIns.json().errors[0].extensions.code).toBe('RATE_LIMITED');
  const mixed = [...Array(5).fill({ query: '{ me }' }), { query: 'mutation { like }' }];
  expect((await untilRefused(() => post('/graphql', mixed))).passed).toBe((300 - 20) / 10);
});

test('GraphQL refuses a body in which it would not find the query', async (context) => {
  const { url } = await serve(GRAPHQL, context);
  for (const type of ['application/graphql', 'multipart/form-data; boundary=a', 'text/plain']) {
    const answer = await call(url, ...post('/graphql', 'mutation { signIn }', type));
    expect([answer.status, answer.json().errors.length]).toEqual([415, 1]);
  }
  expect((await call(url, '/graphql?query=%7Bme%7D')).status).toBe(200);
});

test('an MCP server charges each tool call, and refuses in JSON-RPC', async (context) => {
  const { untilRefused } = await serve(MCP, context);
  const tool = (name) => ({ jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name } });
  const prompt = { jsonrpc: '2.0', id: 2, method: 'prompts/get', params: { name: 'deploy' } };
  const deploys = await untilRefused(() => post('/mcp', [tool('deploy'), prompt]));
  expect(deploys).toMatchObject({ passed: 2, status: 429 });
  expect(deploys.json()).toMatchObject({ jsonrpc: '2.0', id: null, error: { code: -32000 } });
  const searches = Array(10).fill(tool('search'));
  expect((await untilRefused(() => post('/mcp', [prompt, ...searches]))).passed).toBe(5);
});
