// Spellings of a path or a body that a server takes for the usual one, and so a limit must too.

import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { loadPolicy } from '../../../src/config/load.ts';
import { policyFile } from '../../support/files.js';
import { call, startUpstream, statusesOf } from '../../support/http.js';
import { gatewayFor } from '../../tools/import/support.js';

async function closedTo(match) {
  const { url } = await startUpstream();
  const policy = { upstream: url, limits: { closed: { rate: '0/s', match } } };
  return gatewayFor(await loadPolicy(policyFile(stringify(policy))));
}

test.each(['/login', { like: '*/login' }, { regex: '^/login$' }])(
  'a final line end does not get past a limit on %j',
  async (path) => {
    const gateway = await closedTo({ path });
    const limited = ['/login%0A', '/LOGIN%0d%0a', '/login%0D', '/login/%0A', '/login.json%0A'];
    expect(await statusesOf(gateway, ...limited)).toEqual(limited.map(() => 403));
    expect(await statusesOf(gateway, '/login%0Ax', '/log%0Ain')).toEqual([200, 200]);
  },
);

test('a NUL does not get past a limit', async () => {
  const gateway = await closedTo({ path: { regex: '\\.php$' } });
  expect(await statusesOf(gateway, '/a.php%00', '/a.php%00/b', '/a%00')).toEqual([403, 403, 200]);
});

test('an escape or a detour does not get past a regex that leaves out capitals', async () => {
  const gateway = await closedTo({ path: { regex: '^/u/[^A-Z]+$' } });
  const limited = ['/%75/abc', '//u/abc', '/x/../u/abc'];
  expect(await statusesOf(gateway, ...limited, '/%75/ABC')).toEqual([403, 403, 403, 200]);
});

test('a line feed does not stop the .* of a limit', async () => {
  const gateway = await closedTo({ path: { regex: '^/admin/.*$' } });
  expect(await statusesOf(gateway, '/%61dmin/a%0Ab', '/other/a%0Ab')).toEqual([403, 200]);
});

test.each([
  ['application/json-seq', '\x1e{"op":"list"}\n\x1e{"op":"drop"}\n', 403],
  ['application/json-seq', '\x1e{"op":"list"}\n', 200],
  ['text/plain', '\x1e1\n\x1e{"op":"drop"}\n', 403],
  ['application/x-ndjson', '1\n{"op":"drop"}\n', 403],
  // What cannot be read may be a match.
  ['application/json5', '/* a comment */ {"op":"drop"}', 403],
])('a body of %s, %j, gets %i', async (type, body, status) => {
  const gateway = await closedTo({ body: { op: 'drop' } });
  const answer = await call(gateway, '/', {
    method: 'POST',
    body,
    headers: { 'content-type': type },
  });
  expect(answer.status).toBe(status);
});
