import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { loadOfflinePolicy } from '../../../src/config/offline-policy.ts';
import { testPolicy } from '../../../src/tools/test/run.ts';
import { as, consumer } from '../../support/callers.js';
import { examples } from '../../support/docs.js';
import { readProjectFile, tempFolder } from '../../support/files.js';
import { weirgate } from '../../support/processes.js';

const EXAMPLE = ['examples/policy-test/policy.yaml', 'examples/policy-test/cases.yaml'];
const HOURLY = { limits: { hourly: { rate: '2/h', algorithm: 'sliding-log' } } };

/** Gives the differences, or the mistakes in the file. `cases` is the file's text, or one case's steps. */
async function faultsOf(policy, cases, more = {}) {
  const folder = tempFolder({
    'policy.yaml': stringify(policy),
    'cases.yaml':
      typeof cases === 'string'
        ? cases
        : stringify({ cases: [{ name: 'a', steps: cases, ...more }] }),
  });
  const loaded = await loadOfflinePolicy(join(folder, 'policy.yaml'), undefined, {
    withTimeouts: true,
  });
  const faults = await testPolicy(loaded, join(folder, 'cases.yaml')).then(
    (results) => results.flatMap(({ differences }) => differences),
    (error) => error.message.split('\n'),
  );
  return faults.map((fault) => fault.replace(`${folder}/`, ''));
}

const expectToPass = async (...given) => expect(await faultsOf(...given)).toEqual([]);

describe('the command', () => {
  test("passes the example's cases, of which the docs show the first", async () => {
    const { code, stdout, stderr } = await weirgate(['test', ...EXAMPLE]);
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    expect(stdout).toMatch(/^ok {3}the sixth wrong.*\n5 cases, 0 failed$/s);
    const [shown] = examples('YAML');
    expect(parse(shown.code).cases).toEqual([parse(readProjectFile(EXAMPLE[1])).cases[0]]);
  });

  test('exits with 1, and names the case and the difference', async () => {
    const policy = readProjectFile(EXAMPLE[0]).replace('5/min', '4/min');
    const folder = tempFolder({ 'policy.yaml': policy });
    const { code, stdout } = await weirgate(['test', join(folder, 'policy.yaml'), EXAMPLE[1]]);
    expect(code).toBe(1);
    expect(stdout.split('\n').slice(0, 3)).toEqual([
      'FAIL the sixth wrong password waits for a minute',
      `     ${EXAMPLE[1]}:8: cases[0].steps[0].expect.admitted: expected 5, but got 4. The first other answer was 429 from the limit login (request 5 of 6, at 0 s)`,
      'ok   logins that succeed are not counted',
    ]);
    expect(stdout).toMatch(/5 cases, 1 failed$/);
  });

  test('exits with 1 for a mistake in the file', async () => {
    const { code, stderr } = await weirgate(['test', EXAMPLE[0], EXAMPLE[0]]);
    expect(code).toBe(1);
    expect(stderr).toMatch(/policy.yaml:1: upstream: unknown key/);
  });
});

test.each([
  [
    { status: 200 },
    'status: expected 200, but got 429 from the limit hourly (request 3 of 3, at 0 s)',
  ],
  [{ status: 429 }, 'status: expected 429, but got 200 from the upstream (request 1 of 3, at 0 s)'],
  [{ admitted: 1 }, 'admitted: expected 1, but got 2'],
  [{ limit: 'hourly' }, 'limit: expected a refusal by hourly, but got 200'],
  [{ retryAfter: '1h' }, 'retryAfter: expected 3,600 s, but got none'],
  [{ admitted: 2, retryAfter: '1s' }, 'retryAfter: expected 1 s, but got 3,600 s'],
  [{ wait: '1s' }, 'wait: expected 1 s, but got 0 s'],
  [{ headers: { 'X-RateLimit-Remaining': 1 } }, 'expected "1", but got "0" (request 2 of 3'],
  [{ headers: { 'Retry-After': null } }, 'Retry-After: expected none, but got "3600"'],
  [{ body: 'hello' }, 'body: expected "hello", but got ""'],
  [
    { admitted: 2, body: { error: { code: 'NO' } } },
    'body.error.code: expected "NO", but got "RATE',
  ],
])('the wrong expectation %j fails', async (wrong, message) => {
  expect(await faultsOf(HOURLY, [{ request: '/', repeat: 3, expect: wrong }])).toEqual([
    expect.stringContaining(message),
  ]);
});

describe('a case', () => {
  test('starts from empty counters', () => {
    const steps = [{ request: '/', repeat: 3, expect: { admitted: 2 } }];
    return expectToPass(HOURLY, stringify({ cases: ['a', 'b'].map((name) => ({ name, steps })) }));
  });

  test('spaces its requests, and follows the calendar', () =>
    expectToPass(
      { limits: { monthly: { rate: '10/month', algorithm: 'fixed-window' } } },
      [
        { request: '/', repeat: 12, every: '1s', expect: { admitted: 10, retryAfter: '49s' } },
        { request: '/', at: '1min', repeat: 11, expect: { admitted: 10, retryAfter: '28days' } },
        { request: '/', at: '5years', expect: { status: 200 } },
      ],
      { start: '2030-02-01T00:59:00+01:00' },
    ));

  test('meets bans, and tells addresses apart behind a proxy', () => {
    const from = (client) => ({ request: '/', headers: { 'X-Forwarded-For': client } });
    return expectToPass(
      { trustedProxies: 1, limits: { guard: { rate: '1/s', burst: 1, ban: '1h' } } },
      [
        { ...from('203.0.113.1'), repeat: 2, expect: { admitted: 1, retryAfter: '1h' } },
        { ...from('203.0.113.2'), expect: { status: 200 } },
        { request: '/', address: '2001:db8::1', expect: { status: 200 } },
        { ...from('203.0.113.1'), at: '59min', expect: { retryAfter: '1min' } },
        { ...from('203.0.113.1'), at: '1h', expect: { status: 200 } },
      ],
    );
  });

  test('waits for a seat in a fair queue, or is turned away', () => {
    const slow = { request: '/', upstream: { takes: '2s' } };
    return expectToPass({ limits: { pool: { algorithm: 'fair-queue', max: 1, maxWait: '3s' } } }, [
      { ...slow, expect: { wait: 0, status: 200 } },
      { ...slow, expect: { wait: '2s', status: 200 } },
      { ...slow, expect: { wait: '3s', limit: 'pool' } },
    ]);
  });

  test("gets a 504 at its upstream's timeout, which frees its slot and is refunded as a 504", () => {
    const policy = {
      upstream: 'http://a.invalid',
      routes: [{ match: { path: '/brief' }, upstream: { url: 'http://b.invalid', timeout: '5s' } }],
      limits: {
        slots: { algorithm: 'concurrency', max: 1 },
        daily: { rate: '10/day', algorithm: 'fixed-window', refundOn: 504 },
      },
      quotaPath: '/quota',
    };
    const taking = (request, at, takes, status) => ({
      request,
      at,
      upstream: { takes },
      expect: { status },
    });
    return expectToPass(policy, [
      taking('/brief', '0s', '1h', 504),
      taking('/brief', '4s', '0s', 429),
      taking('/brief', '6s', '5s', 200),
      taking('/', '1min', '59s', 200),
      taking('/', '3min', '61s', 504),
      { request: '/quota', at: '5min', expect: { body: { limits: { daily: { remaining: 7 } } } } },
    ]);
  });

  test('has no timeout where the policy has no upstream', () =>
    expectToPass({ ...HOURLY, extProc: 9002 }, [
      { request: '/', upstream: { takes: '24h' }, expect: { status: 200 } },
    ]));

  test('reads bodies, and waits exactly as long after one', () => {
    const login = (body, headers) => ({ request: '/login', body, headers });
    const form = { 'Content-Type': 'application/x-www-form-urlencoded' };
    const user = { rate: '1/min', burst: 1, queue: 1, by: 'body:user' };
    return expectToPass({ maxBody: '64KiB', limits: { user } }, [
      { ...login({ user: 'ann' }), expect: { wait: 0 } },
      { ...login({ pad: 'a'.repeat(50_000), user: 'ann' }), expect: { wait: '1min' } },
      { ...login('user=ann', form), expect: { limit: 'user' } },
      { ...login({ user: 'bob' }), expect: { status: 200, wait: 0 } },
      { ...login({ pad: 'a'.repeat(70_000) }), expect: { status: 413 } },
    ]);
  });

  test('sends a number in a body as a number, and one in a header as it is written', () =>
    expectToPass(
      HOURLY,
      `cases:
        - name: a
          steps:
            - request: /
              upstream: { headers: { Version: 1.10 }, body: { price: 0.50 } }
              expect: { headers: { version: "1.10" }, body: '{"price":0.5}' }`,
    ));

  test("is settled by the upstream's header, once that has answered", () =>
    expectToPass({ limits: { points: { rate: '100/day', settle: 'header:X-Cost' } } }, [
      { request: '/', upstream: { takes: '1s', headers: { 'X-Cost': 60 } } },
      { request: '/', expect: { headers: { 'X-RateLimit-Remaining': 98 } } },
      { request: '/', at: '1s', expect: { headers: { 'X-RateLimit-Remaining': 38 } } },
    ]));

  test("is settled by the usage in a model's stream", () => {
    const usage = { prompt_tokens: 5, completion_tokens: 45, total_tokens: 50 };
    const limits = {
      llm: { rate: '9000/day', algorithm: 'fixed-window', tokens: 'total', by: 'tenant' },
    };
    return expectToPass({ quotaPath: '/quota', limits }, [
      {
        request: '/v1/chat/completions',
        as: { tenant: 'acme' },
        body: { model: 'm', stream: true, messages: [{ role: 'user', content: 'Hi' }] },
        upstream: {
          takes: '10s',
          headers: { 'Content-Type': 'text/event-stream' },
          body: `data: ${JSON.stringify({ choices: [], usage })}\n\ndata: [DONE]\n\n`,
        },
      },
      {
        request: '/quota',
        at: '10s',
        as: { tenant: 'acme' },
        expect: { body: { limits: { llm: { remaining: 8950 } } } },
      },
    ]);
  });

  test('knows callers by name, key or claims, with none of the secrets or servers', () => {
    const policy = {
      store: `redis://\${UNSET_REDIS}`,
      jwt: { jwks: 'https://keys.invalid', tenantClaim: 'org', planClaim: 'tier' },
      consumers: consumer('ci', { tenant: 'acme', plan: 'pro' }),
      unknownCallers: 'refuse',
      limits: { api: { rate: '1/h', by: 'tenant', plans: { pro: { rate: '3/h' } } } },
    };
    return expectToPass(policy, [
      { request: '/', expect: { status: 401, body: { error: { code: 'UNKNOWN_CALLER' } } } },
      { request: '/', as: 'ci', expect: { status: 200 } },
      { request: '/', ...as('ci'), repeat: 3, expect: { admitted: 2 } },
      { request: '/', claims: { org: 'b', tier: 'pro' }, repeat: 4, expect: { admitted: 3 } },
      { request: '/', headers: { Authorization: 'Bearer forged' }, expect: { status: 401 } },
    ]);
  });

  test('is read as the gateway reads it', () => {
    const limits = {
      calls: { rate: '1/h', refundOn: ['UNAVAILABLE'], match: { path: '/a.B/C' } },
      llm: { rate: '9000/day', tokens: 'total', match: { path: '/v1/responses' } },
      sized: { rate: '0/s', match: { host: 'a.test', header: { 'content-length': '2' } } },
    };
    return expectToPass({ limits }, [
      { request: '/', headers: { Host: 'a b' }, expect: { status: 400 } },
      { request: 'http://a.test/', body: 'hi', expect: { limit: 'sized' } },
      {
        request: '/v1/responses',
        headers: { Connection: 'Upgrade', Upgrade: 'websocket' },
        expect: { status: 426 },
      },
      {
        request: 'POST /a.B/C',
        headers: { 'Content-Type': 'application/grpc' },
        repeat: 2,
        every: '1s',
        upstream: { headers: { 'grpc-status': 14 } },
        expect: { admitted: 2 },
      },
    ]);
  });

  test('can describe customers that only a database has', () =>
    expectToPass({ ...HOURLY, unknownCallers: 'refuse', database: `\${UNSET_DATABASE}` }, [
      { request: '/', expect: { status: 401 } },
      { request: '/', as: { consumer: 'new', tenant: 'acme' }, expect: { status: 200 } },
    ]));
});

describe('a mistake in the file', () => {
  const policy = { ...HOURLY, consumers: consumer('ci', { tenant: 'acme' }) };
  const withStep = (...lines) =>
    `cases:\n  - name: a\n    steps:\n      - { request: /, at: 5s }\n      - request: /\n${lines.map((line) => `        ${line}\n`).join('')}`;
  const OK = 'expect: { status: 200 }';

  test.each([
    ['', /^cases.yaml:1: has no cases/],
    ['cases: []', /^cases.yaml:1: cases: must be a list of at least one case/],
    ['cases: [{ name: a }]', /:1: cases\[0\].steps: must be a list of at least one step/],
    ['cases: [\n', /^cases.yaml:\d: /],
    [`${withStep(OK)}---\ncases: []`, /:7: a file of cases is one YAML document/],
    [`start: 2030-01-01 10:00\n${withStep(OK)}`, /:1: start: must be a time with its zone/],
    [withStep(), /:3: cases\[0\].steps: none has an expect/],
    [withStep('expect: {}'), /:6: .*expect: expects nothing/],
    [withStep('expect:'), /:6: .*expect: is empty/],
    [withStep('expect: { headers: {} }'), /:6: .*headers: expects nothing/],
    [withStep('expect: { body: {} }'), /:6: .*body: expects nothing/],
    [withStep('expect: { staus: 200 }'), /:6: .*unknown key: did you mean "status"/],
    [withStep('expect: { limit: daily }'), /:6: .*no limit "daily": it has hourly/],
    [withStep('expect: { admitted: 2 }'), /:6: .*more than the 1 that are sent/],
    [withStep('expect: { retryAfter: 60 }'), /:6: .*needs a number and a unit/],
    [withStep(OK, 'repaet: 2'), /:7: .*unknown key: did you mean "repeat"/],
    [withStep(OK, OK), /:7: expect: is given twice/],
    [withStep(OK, 'at: 1s'), /:7: .*at: is before the request above it, at 5 s/],
    [withStep(OK, 'every: 1s'), /:7: .*every: has no effect without repeat/],
    [withStep(OK, 'address: here'), /:7: .*"here" is no IP address/],
    [withStep(OK, 'as: cj'), /:7: .*lists no consumer "cj"/],
    [withStep(OK, 'as: { consumer: ci, tenant: b }'), /:7: .*tenant: differs from acme/],
    [withStep(OK, 'claims: { sub: a }'), /:7: .*needs a policy with jwt/],
    [withStep(OK, 'headers: { a b: c }'), /:7: .*is not a header name/],
    [withStep(OK).replace('request: /\n', 'request: GET login\n'), /:5: .*"login" is not a URL/],
  ])('is reported with its line: %#', async (text, message) => {
    expect(await faultsOf(policy, text)).toEqual([expect.stringMatching(message)]);
  });
});
