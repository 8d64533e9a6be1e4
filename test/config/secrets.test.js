import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { loadPolicy } from '../../src/config/load.ts';
import { policyFile, tempFolder } from '../support/files.js';

const SECRET = 'q7Zx9Kp2Lm4Vb8Nc1Rt6Yw3Hs5Jd0FgQ2';
const BASE = 'upstream: http://127.0.0.1:3000\nlimits: {}\n';
const variable = (text) => `$\{${text}}`;

const errorOf = (text) =>
  loadPolicy(policyFile(text)).then(
    () => expect.fail('it loaded'),
    ({ problems }) => problems.join('\n'),
  );

afterEach(() => vi.unstubAllEnvs());

test.each([
  ...['*', '&', '!', '!!', '|', '>', '@', '`', '%', '[', '{', '"', '"\\', ']', '"a" ', '- '].map(
    (mark) => `${BASE}jwt:\n  secret: ${mark}${SECRET}\n`,
  ),
  `${BASE}jwt:\n  secret: !${SECRET} ${'more'.repeat(9)}\n`,
  `${BASE}jwt: { secret:${SECRET} }`,
  `${BASE}jwt: { ${SECRET} }`,
  `${BASE}jwt: { publicKey: ${SECRET} }`,
  `${BASE}jwt: { publicKey: /${SECRET} }`,
  `${BASE}admin: ${SECRET}`,
  `${BASE}exempt: { header: { X-Key: { regex: "(${SECRET}" } } }`,
  `${BASE}admin: { listen: 9090, token: abc,${SECRET} }`,
  `${BASE}admin: { listen: 9090, token: abc,1${SECRET} }`,
  `${BASE}admin: { listen: 9090, token: { ${SECRET} } }`,
  `${BASE}${SECRET}: 1\n${SECRET}: 2`,
  `${BASE}store: ftp://me:${SECRET}@redis`,
  `${BASE}store: { url: redis://redis, ${SECRET} }`,
  `${BASE}listen: ${variable('DB_PASSWORD')}`,
  `${BASE}consumers: { ci: { keys: ${SECRET} } }`,
  `${BASE}apiKeyIn: "header:Authorization: Bearer ${SECRET}"`,
  `${BASE}exempt: { header: "Authorization Bearer ${SECRET}" }`,
  `${BASE}exempt: { header: { "X-Key: ${SECRET}" } }`,
  `${BASE}exempt: { header: { X-Key: "*${SECRET}*" } }`,
  `limits: {}\nupstream: { url: up, headers: { "Authorization: Bearer ${SECRET}" } }`,
  `limits: {}\nupstream: { url: up, headers: { "X-Key ${SECRET}": 1 } }`,
  `limits: {}\nupstream: { url: up, headers: ["Authorization: Bearer ${SECRET}"] }`,
])('an error has its line, and no part of the secret in %j', async (text) => {
  vi.stubEnv('DB_PASSWORD', SECRET);
  const error = await errorOf(text);
  expect(error).toMatch(/policy\.yaml:\d/);
  for (let at = 0; at + 4 <= SECRET.length; at++) expect(error).not.toContain(SECRET.substr(at, 4));
});

test('a path that is there but cannot be read is named, whatever it looks like', async () => {
  const path = join(tempFolder(), 'PUBLIC_KEY');
  mkdirSync(path);
  expect(await errorOf(`${BASE}jwt: { publicKey: ${path} }`)).toContain(`cannot read ${path}: `);
});

const withToken = (token) => `${BASE}admin: { listen: 9090, token: "${token}" }`;

test.each([
  '$ADMIN_TOKEN',
  '$(ADMIN_TOKEN)',
  ...['TOKEN:?unset', 'TOKEN-x', 'TOKEN:x', 'env.TOKEN', ' TOKEN '].map(variable),
])('%s is not taken for the token itself, unless its $ is doubled', async (token) => {
  expect(await errorOf(withToken(token))).toMatch(/admin.token: is not a variable/);
  expect((await loadPolicy(policyFile(withToken(`$${token}`)))).admin.tokens[0].secret).toBe(token);
});
