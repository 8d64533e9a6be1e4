import { expect, test } from 'vitest';
import { escapeVariables, expandVariables } from '../../../src/config/variables.ts';
import { faultsOf } from '../../../src/tools/import/index.ts';
import { call, startUpstream, statusesOf } from '../../support/http.js';
import { holder, KEY_AUTH, limiter, route, served } from './kong-files.js';
import { gatewayFor, imported } from './support.js';

const DOLLARS = [
  '$WAIT',
  '$$WAIT',
  'Bearer $WAIT',
  '$(WAIT)',
  '\x24{x}',
  '$\x24{x}',
  '\x24{x:?}',
  '\x24{ x',
  '\x24{a:-\x24{b}}',
  '$5',
];

test.each(DOLLARS)('%s stays text', async (message) => {
  const problems = [];
  expect([expandVariables(escapeVariables(message), {}, problems), problems]).toEqual([
    message,
    [],
  ]);
  const plugins = [{ name: 'request-termination', config: { message } }, limiter({ day: 9 })];
  const { gateway, losses } = await served([route('a', { plugins })]);
  expect(losses).toEqual([]);
  expect(JSON.parse((await call(gateway, '/a/')).text)).toEqual({ message });
});

test('the check of a printed policy finds a variable that cannot be filled in', () => {
  const policy = 'upstream: http://app\nrefusal: { body: $WAIT }\nlimits: { a: { rate: 1/s } }';
  expect(faultsOf(policy)).toEqual([expect.stringContaining('mend refusal.body')]);
});

test('a closure refuses in plain words', async () => {
  const { gateway } = await served([route('a', { plugins: [{ name: 'basic-auth' }] })]);
  expect(await call(gateway, '/a/')).toMatchObject({ status: 403, text: 'Forbidden' });
});

test.each([
  [KEY_AUTH, 401],
  [{ name: 'basic-auth' }, 403],
  [limiter({ day: 1 }), 429],
])('an open route for GET does not take HEAD past %j', async (plugin, status) => {
  const { gateway } = await served(
    [route('read', { paths: ['/a/'], methods: ['GET'] }), route('a', { plugins: [plugin] })],
    { consumers: [holder('ann')] },
  );
  const statusOf = async (method) => (await call(gateway, '/a/x', { method })).status;
  await statusOf('HEAD');
  expect([await statusOf('HEAD'), await statusOf('GET')]).toEqual([status, 200]);
});

test('a final line feed does not get past a regular expression that nginx denied', async () => {
  const { url } = await startUpstream();
  const { config } = await imported(
    'nginx',
    `server { location ~ \\.(php|[$]x)$ { deny all; } location / { proxy_pass ${url}; } }`,
  );
  const paths = ['/a.php%0A', '/a.$x', '/a.phps'];
  expect(await statusesOf(await gatewayFor(config), ...paths)).toEqual([403, 403, 200]);
});
