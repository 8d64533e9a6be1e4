import { generateKeyPairSync } from 'node:crypto';
import { SignJWT } from 'jose';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { stringify } from 'yaml';
import { bearing } from '../../support/callers.js';
import { startUpstream, statusesOf } from '../../support/http.js';
import { gatewayFor, imported } from './support.js';

const SECRET = 'hunter2, said until it has 32 bytes';
const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
const jwt = (config) => ({ name: 'jwt', config: { claims_to_verify: ['exp'], ...config } });
const limiter = (hour, rest) => ({ name: 'rate-limiting', config: { hour, ...rest } });
const ann = { username: 'ann', jwt_secrets: [{ key: 'ann-app', secret: SECRET }] };
const bob = {
  username: 'bob',
  jwt_secrets: [
    {
      key: 'https://bob.example/',
      algorithm: 'ES256',
      rsa_public_key: privateKey.export({ type: 'pkcs8', format: 'pem' }),
    },
  ],
};
const sign = (claims, header = { alg: 'HS256' }, key = Buffer.from(SECRET)) =>
  new SignJWT({ exp: 2 ** 40, ...claims }).setProtectedHeader(header).sign(key);
const fromAnn = (claims) => sign({ iss: 'ann-app', ...claims });
const fromBob = () => sign({ iss: 'https://bob.example/' }, { alg: 'ES256' }, privateKey);

beforeEach(() => {
  for (const name of ['JWT_SECRET_ANN', 'JWT_SECRET_ANN_2']) vi.stubEnv(name, SECRET);
});
afterEach(() => vi.unstubAllEnvs());

/** Serves a file whose route /closed/ has jwt. `passed` counts how many of 8 requests get through. */
async function served(config, rest) {
  const { url } = await startUpstream();
  const route = (name, plugins) => ({ name, paths: [`/${name}/`], strip_path: false, plugins });
  const file = {
    _format_version: '3.0',
    services: [{ name: 'app', url, routes: [route('closed', [jwt(config)]), route('open')] }],
    plugins: [limiter(3)],
    consumers: [ann, bob],
    ...rest,
  };
  const result = await imported('kong', stringify(file, { aliasDuplicateObjects: false }));
  const gateway = await gatewayFor(result.config);
  const statuses = async (token, path, count) =>
    statusesOf(gateway, ...Array(count).fill({ path, ...(token && bearing(await token)) }));
  return {
    ...result,
    status: async (token) => (await statuses(token, '/closed/', 1))[0],
    passed: async (token, path = '/closed/') =>
      (await statuses(token, path, 8)).filter((status) => status === 200).length,
  };
}

test('each consumer has one count, whoever its tokens are for', async () => {
  const { passed, status, losses } = await served();
  expect(losses).toEqual([]);
  expect([await passed(fromAnn({ sub: 'a' })), await passed(fromAnn({ sub: 'b' }))]).toEqual([
    3, 0,
  ]);
  expect(await passed(fromBob())).toBe(3);
  const bad = [undefined, fromAnn({ iss: 'https://bob.example/' }), fromAnn({ exp: undefined })];
  for (const token of bad) expect(await status(token)).toBe(401);
});

test('a token counts for nothing on a route without the plugin', async () => {
  const { passed } = await served();
  expect([await passed(undefined, '/open/'), await passed(fromAnn(), '/open/')]).toEqual([3, 0]);
});

test('neither a secret nor a private key is printed', async () => {
  const { text, policy, notes } = await served();
  expect(text).not.toMatch(/hunter2|PRIVATE/);
  expect(policy.jwt.signers[0].secret).toMatch(/^\$\{JWT_SECRET_ANN\}$/);
  expect(notes.join()).toContain('set JWT_SECRET_ANN');
});

test('the key may be named in the header, and its secret apart from the consumer', async () => {
  const { passed } = await served(
    { key_claim_name: 'kid' },
    {
      consumers: [{ username: 'ann' }],
      jwt_secrets: [{ consumer: 'ann', key: 'k', secret: SECRET }],
    },
  );
  expect([
    await passed(sign({}, { alg: 'HS256', kid: 'k' })),
    await passed(sign({ kid: 'k' })),
  ]).toEqual([3, 0]);
});

test("a consumer's own instance applies, and so does the anonymous one's", async () => {
  const guest = { username: 'guest', plugins: [limiter(1)] };
  const { passed, losses } = await served(
    { anonymous: 'guest' },
    { consumers: [ann, { ...bob, plugins: [limiter(6)] }, guest] },
  );
  expect(losses).toEqual([]);
  expect([await passed(fromAnn()), await passed(fromBob()), await passed()]).toEqual([3, 6, 1]);
});

test('without jwt_secrets no token is valid, and no API key stands in for one', async () => {
  const consumers = [{ username: 'ann', keyauth_credentials: [{ key: 'key' }] }];
  const { status, notes } = await served({}, { consumers });
  expect([await status(fromAnn()), await status('key')]).toEqual([401, 401]);
  expect(notes.join()).toContain('no jwt_secrets');
});

const holding = (...secrets) => ({ consumers: [{ username: 'ann', jwt_secrets: secrets }] });
const twoSecrets = holding({ key: 'a', secret: SECRET }, { key: 'b', secret: SECRET });

test('secrets may be counted apart', async () => {
  const plugins = [limiter(2, { limit_by: 'credential' })];
  const { passed, losses } = await served({}, { ...twoSecrets, plugins });
  expect(losses).toEqual([]);
  expect([await passed(sign({ iss: 'a' })), await passed(sign({ iss: 'b' }))]).toEqual([2, 2]);
});

test.each([
  ['share a count', {}, twoSecrets],
  ['under 32 bytes', {}, holding({ key: 'a', secret: 'hunter2' })],
  ['is not in the file', {}, holding({ secret: SECRET })],
  ['is no PEM key', {}, holding({ key: 'a', algorithm: 'RS256', rsa_public_key: 'hunter2' })],
  ['no secret_is_base64', { secret_is_base64: true }, {}],
  ['one in session counts as none', { cookie_names: ['session'] }, {}],
  ['jwt is not imported', {}, { plugins: [limiter(1), { name: 'key-auth', route: 'open' }] }],
  ['jwt is not imported', { key_claim_name: 'kid' }, { plugins: [limiter(1), jwt()] }],
])('reports "%s"', async (loss, config, rest) => {
  const { losses, text } = await served(config, rest);
  expect(losses).not.toEqual([]);
  expect(losses.filter((each) => !each.includes(loss))).toEqual([]);
  expect(text).not.toContain('hunter2');
});
