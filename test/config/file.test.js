import { join } from 'node:path';
import Ajv from 'ajv';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { policyJsonSchema } from '../../src/config/json-schema.ts';
import { loadPolicy } from '../../src/config/load.ts';
import { watchStamp } from '../../src/config/watch.ts';
import { certificate, policyFile, readProjectFile, tempFolder } from '../support/files.js';

const CLEAN = `upstream: http://127.0.0.1:3000
limits:
  login:
    rate: 5/min
    algorithm: sliding-log
    by: [ip, header:x-tenant]
    match: { method: [POST, PUT], path: /login }
`;
const BASE = 'upstream: http://127.0.0.1:3000\nlimits: {}\n';
const variable = (text) => `$\{${text}}`;

const load = async (contents) => JSON.parse(JSON.stringify(await loadPolicy(policyFile(contents))));

async function problemsOf(contents) {
  const file = policyFile(contents);
  const error = await loadPolicy(file).then(
    () => expect.fail('it loaded'),
    (error) => error,
  );
  return error.problems.map((line) => line.replace(file, 'policy.yaml'));
}

afterEach(() => {
  vi.unstubAllEnvs();
  vi.useRealTimers();
});

test.each([
  ['CRLF', CLEAN.replaceAll('\n', '\r\n')],
  ['a BOM', `\ufeff${CLEAN}`],
  ['a BOM, a comment and CRLF', `\ufeff# Limits\n\n---\n${CLEAN}\n\n`.replaceAll('\n', '\r\n')],
  [
    'other letter case',
    CLEAN.replace('5/min', '5/MIN')
      .replace('POST', 'post')
      .replace('sliding-log', 'Sliding_Log')
      .replace('ip,', 'IP,'),
  ],
  ['a rate in words', CLEAN.replace('5/min', '5 requests per minute')],
  ['commas for a list', CLEAN.replace('[POST, PUT]', '"POST, PUT"')],
  ['a space after header:', CLEAN.replace('header:x', 'header: X')],
  ['no scheme', CLEAN.replace('http://', '')],
  ['a merged anchor', CLEAN.replace('rate: 5/min', '<<: &shared { rate: 5/min }')],
])('a policy with %s is the same policy', async (_, contents) => {
  expect(await load(contents)).toEqual({ ...(await load(CLEAN)), hash: expect.any(String) });
});

test('defaults are the safe ones', async () => {
  expect(await load(BASE)).toMatchObject({
    listen: { host: '127.0.0.1', port: 8080 },
    trustedProxies: 0,
    headers: ['x-ratelimit'],
  });
});

test.each([
  ['8080', { port: 8080 }],
  [':81', { port: 81 }],
  ['"[::1]:82"', { host: '::1', port: 82 }],
])('listen: %s', async (written, listen) => {
  expect((await load(`${BASE}listen: ${written}`)).listen).toEqual(listen);
});

test('a value that looks like a number keeps its digits', async () => {
  const { rules } = await load(
    CLEAN.replace('path: /login', 'header: { x-version: [1.0, 007, 2] }'),
  );
  expect(rules[0].match[0].header[0][0].values).toEqual(['1.0', '007', '2']);
});

test('a variable fills in a value, and stays text', async () => {
  vi.stubEnv('BURST', '7');
  vi.stubEnv('VALUE', 'a"}\nlisten: 1');
  const { rules, listen } = await load(`upstream: ${variable('UNSET_URL:-http://up')}
limits:
  a:
    rate: 1/s
    burst: ${variable('BURST')}
    match: { header: { a: "${variable('VALUE')}", b: "$${variable('KEPT')}" } }
`);
  expect(rules[0].limit.capacity).toBe(7);
  expect(rules[0].match[0].header[0].map(({ values }) => values[0])).toEqual([
    'a"}\nlisten: 1',
    variable('KEPT'),
  ]);
  expect(listen.port).toBe(8080);
});

describe('errors', () => {
  test('name the file, line, key and mend, all at once', async () => {
    expect(
      await problemsOf(`trusted_proxies: 1
limits:
  a:
    rate: 100/M
    brust: 5
    match: { method: [GET, PSOT] }
  b: { rate: "${variable('UNSET_RATE')}", algorithm: sliding-log, queue: 3 }
`),
    ).toEqual([
      'policy.yaml:1: trusted_proxies: unknown key: did you mean "trustedProxies"?',
      'policy.yaml:1: upstream: is required, such as http://127.0.0.1:3000',
      'policy.yaml:4: limits.a.rate: "M" may mean minute or month: write min or month',
      'policy.yaml:5: limits.a.brust: unknown key: did you mean "burst"?',
      'policy.yaml:6: limits.a.match.method[1]: "PSOT" is not an HTTP method, such as GET or POST',
      `policy.yaml:7: limits.b.rate: the environment variable UNSET_RATE is not set: set it, or write ${variable('UNSET_RATE:-default')}`,
      'policy.yaml:7: limits.b.queue: needs a bucket, and this is a sliding-log limit: remove it, or use token-bucket',
    ]);
  });

  const limit = (fields) => `upstream: http://up\nlimits:\n  a: { rate: 1/s, ${fields} }`;

  test.each([
    ['', /is empty/],
    ['- a', /not a map/],
    ['upstream: http://up', /limits: is required/],
    ['upstream: http://up\nlimits:\n\ta: 1', /:3: indent with spaces/],
    [`${BASE}listen: [::1]:80`, /:3: .*put quotes/],
    [`${BASE}---\n${BASE}`, /one YAML document/],
    [`${BASE}limits: {}`, /:3: limits: is given twice/],
    [`${BASE}listen: *nowhere`, /:3: an alias names no anchor/],
    [`${BASE}exempt: &a [*a]`, /inside its own anchor/],
    [`${BASE}exempt: ${'['.repeat(40)}${']'.repeat(40)}`, /nested more than 32/],
    [`${BASE}exempt: ${'['.repeat(100_000)}`, /nested more than 32/],
    [`${BASE}#${' '.repeat(4 * 2 ** 20)}`, /larger than 4 MiB/],
    [Buffer.from(`\ufeff${BASE}`, 'utf16le'), /save it as UTF-8/],
    [`${BASE}listen: 70000`, /must be a port/],
    [`${BASE}listen: 3000`, /gateway's own address/],
    [`${BASE}exempt: [{}]`, /would exempt every request/],
    [`${BASE}exempt: [{ path: }]`, /path: is empty/],
    [`${BASE}trustedProxies: true`, /not an IP address/],
    [`${BASE}headers: [draft-11, draft-12]`, /choose one/],
    [`${BASE}drainTimeout: 30`, /needs a number and a unit/],
    [`${BASE}tls: { cert: policy.yaml, key: policy.yaml }`, /not a PEM certificate/],
    ['upstream: http://up/v1?a=b\nlimits: {}', /cannot have a query/],
    ['upstream: [http://a/v1, http://b/v2]\nlimits: {}', /same scheme and path/],
    ['upstream: [http://a, http://a:80]\nlimits: {}', /twice/],
    ['upstream: { url: up, headers: { Authorization: a } }\nlimits: {}', /unknownCallers: is req/],
    ['upstream: { url: up, headers: { A: "b\\r\\nc: d" } }\nlimits: {}', /control character/],
    ['upstream: { url: up, headers: { Content-Length: 1 } }\nlimits: {}', /cannot be set/],
    [`${BASE}routes: { stripPrefix: /a/*, upstream: b }`, /plain start of a path/],
    [`${BASE}routes: { match: { path: /b/* }, stripPrefix: /a, upstream: b }`, /not the start/],
    [limit('match: { method: any }'), /not an HTTP method/],
    ['upstream: http://me:hunter2@up\nlimits: {}', /^(?!.*hunter2).*password/],
    ['upstream: http://up\nlimits: { __proto__: { rate: 1/s } }', /cannot be a key/],
    [limit('by: endpoint'), /needs the endpoints listed/],
    [limit('by: "param:id", match: { path: /a }'), /needs a match.path with the segment :id/],
    [limit('by: header'), /header:NAME/],
    [limit('match: { path: "/users/{id}" }'), /write :id/],
    [limit('match: { path: "/a/**/b" }'), /within a segment/],
    [limit('match: { path: "/v[0-9]+" }'), /looks like a pattern: write . like.*regex.*is/],
    [limit('match: { path: "/api/.*" }'), /looks like a pattern/],
    [limit('match: { header: { User-Agent: "~*bot" } }'), /looks like a pattern/],
    [limit('match: { header: "User-Agent: *bot*" }'), /looks like a pattern/],
    [limit('match: { query: { q: { regex: "a(?=b)" } } }'), /no look-around/],
    [limit('except: {}'), /would lift the limit/],
    [limit('by: global, ban: 1h'), /shut out everyone/],
    [limit('by: [host, path], ban: 1h'), /shut out everyone/],
    [limit('match: { path: { like: "/a?b=*" } }'), /has no query/],
    [limit('match: { host: { like: "*.test:8080" } }'), /without its port/],
    [limit('match: { ip: [] }'), /empty/],
    [limit('ban: { for: 1h, upTo: 1min }'), /cannot be shorter/],
    [limit('refusal: { body: "wait {retry_after}" }'), /not one of .retryAfter/],
    [limit('refusal: { body: { wait: {retryAfter} } }'), /put quotes/],
    [`${BASE}addressHeader: CF-Connecting-IP`, /only from trustedProxies/],
    [`${BASE}public: { plan: a }`, /unknown key/],
    ['forwardAuth: caddy\nlimits: { a: { rate: 1/s, by: "body:a" } }', /needs the body/],
    ['forwardAuth: nginx\nlimits: {}\nrefusal: { status: 418 }', /only the statuses/],
    [limit('match: { path: "/a, /b" }'), /as a list/],
    [limit('match: { method: [] }'), /is empty/],
    [limit('burst: 1.000'), /whole number .* but is "1.000"/],
    [limit('burst: 10,000'), /:3: .*a comma ends a value: put quotes/],
    [limit('match: { path: "/files/:name.png" }'), /whole segment/],
    [limit('cost: 0.5'), /whole number/],
  ])('case %# is explained', async (contents, message) => {
    expect(await problemsOf(contents)).toEqual([expect.stringMatching(message)]);
  });

  test('a bomb of aliases is refused', async () => {
    const levels = Array.from(
      { length: 12 },
      (_, i) => `k${i + 1}: &a${i + 1} [${`*a${i},`.repeat(9)}]`,
    );
    expect(await problemsOf(`k0: &a0 [x]\n${levels.join('\n')}`)).toEqual([
      expect.stringMatching(/alias/),
    ]);
  });

  test("a key that is not the certificate's is refused", async () => {
    const tls = `tls: { cert: ${certificate().certFile}, key: ${certificate().keyFile} }`;
    expect(await problemsOf(BASE + tls)).toEqual([
      expect.stringMatching(/not the unencrypted PEM key/),
    ]);
  });

  test('a missing file and a folder are named', async () => {
    await expect(loadPolicy(join(tempFolder(), 'x.yaml'))).rejects.toThrow(
      /x.yaml: there is no such file/,
    );
    await expect(loadPolicy(tempFolder())).rejects.toThrow(/it is a folder/);
  });
});

test('the JSON Schema is current, and flags a wrong policy', () => {
  const schema = JSON.parse(readProjectFile('policy.schema.json'));
  expect(schema, 'run npm run schema').toEqual(policyJsonSchema());
  const isValid = new Ajv({ allowUnionTypes: true }).compile(schema);
  const withLimit = (a) => isValid({ upstream: 'http://up', limits: { a } });
  expect(withLimit({ rate: '1/s', by: ['ip'], match: { path: '/a' } })).toBe(true);
  expect(
    [{}, { rate: '1/s', brust: 1 }, { rate: '1/s', algorithm: 'x' }].map(withLimit),
  ).not.toContain(true);
});

test('a change is reported once, after it has come to rest', async () => {
  vi.useFakeTimers();
  let stamp = 'first';
  const onChange = vi.fn();
  const stop = watchStamp(async () => stamp, stamp, onChange);
  for (let piece = 0; piece < 10; piece++) {
    stamp = `piece ${piece}`;
    await vi.advanceTimersByTimeAsync(700);
  }
  expect(onChange).not.toHaveBeenCalled();
  await vi.advanceTimersByTimeAsync(10_000);
  expect(onChange).toHaveBeenCalledOnce();
  stop();
  expect(vi.getTimerCount()).toBe(0);
});
