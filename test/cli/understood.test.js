import { expect, test } from 'vitest';
import { createLimiter } from '../../src/index.ts';
import { policyFile } from '../support/files.js';
import { policyText } from '../support/gateway.js';
import { call } from '../support/http.js';
import { serve, weirgate } from '../support/processes.js';

const upstream = 'http://127.0.0.1:3000';
const fileOf = (policy) => policyFile(policyText(policy));

test('--admin is a way to add customers, so a policy that has none starts', async () => {
  const file = fileOf({ upstream, unknownCallers: 'refuse' });
  const { url, admin } = await serve([file, '--admin', '127.0.0.1:0']);
  expect((await call(url)).status).toBe(401);
  expect((await call(admin, '/api/consumers')).status).toBe(200);
});

test('check gives every error at once', async () => {
  const limits = {
    llm: { rate: '1000/min', tokens: 'total' },
    shut: { rate: '0/s', burst: 3 },
    api: {
      rate: '9/s',
      burst: 20,
      by: 'tenant',
      plans: { a: { rate: '0/s' }, b: { rate: '0/s', queue: 1 } },
    },
  };
  const { stderr } = await weirgate([
    'check',
    fileOf({ forwardAuth: 'caddy', cors: { origins: 'https://app.test' }, limits }),
  ]);
  const keys = Array.from(stderr.matchAll(/yaml:\d+: (\S+):/g), ([, key]) => key);
  expect(keys).toEqual([
    'limits.llm.tokens',
    'limits.shut.burst',
    'limits.api.plans.b.queue',
    'cors',
  ]);
});

test('the library refuses a burst beside a rate of 0, unless a plan may inherit it', () => {
  expect(() => createLimiter({ rate: '0/s', burst: 3 })).toThrow(/burst: has no effect/);
  const limiter = createLimiter({ rate: '0/s', burst: 3, plans: { pro: { rate: '1/h' } } });
  expect(limiter.consume('a', { plan: 'pro' })).toMatchObject({ allowed: true, remaining: 2 });
});

test('explain says why a call cannot be metered, and what a batch costs', async () => {
  const limits = {
    llm: { rate: '1000/min', tokens: 'total', match: { path: '/v1/*' } },
    tools: { rate: '9/min', match: { body: { method: 'tools/call' } } },
  };
  const explain = async (path, body) =>
    (await weirgate(['explain', fileOf({ upstream, limits }), 'POST', path, '--data', body]))
      .stdout;
  expect(await explain('/v1/batches', '{}')).toMatch(
    /so it gets a 400.\nThe limit llm cannot meter this call/,
  );
  const calls = JSON.stringify(Array(3).fill({ method: 'tools/call' }));
  expect(await explain('/mcp', calls)).toMatch(/cost: 3, for all the batch's entries/);
});
