import { generateKeyPairSync } from 'node:crypto';
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { expect, onTestFinished, test, vi } from 'vitest';
import { jwtSchema } from '../../src/config/jwt-schema.ts';
import { TokenVerifier } from '../../src/customers/token-verifier.ts';
import { startNode } from '../support/admin.js';
import { as, bearing, consumer, quotaOf } from '../support/callers.js';
import { startGateway } from '../support/gateway.js';
import { call, startUpstream, statusesOf } from '../support/http.js';
import { samplesOf } from '../support/metrics.js';

const SECRET = 'a secret that is at least 32 bytes long';
const sign = (claims, key = Buffer.from(SECRET), header = { alg: 'HS256' }) =>
  new SignJWT(claims).setProtectedHeader(header).sign(key);

async function signer(kid) {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const jwk = { ...(await exportJWK(publicKey)), kid };
  return {
    jwk,
    sign: (claims, named = true) =>
      sign(claims, privateKey, { alg: 'ES256', kid: named ? kid : undefined }),
  };
}

function fakeTime() {
  vi.useFakeTimers({ toFake: ['Date', 'performance'] });
  onTestFinished(() => vi.useRealTimers());
}

test('claims name the bucket and the plan, and a bad token earns neither', async () => {
  const { url } = await startGateway({
    upstream: (await startUpstream()).url,
    jwt: { secret: SECRET, audience: 'api', tenantClaim: 'org.id', planClaim: 'plan' },
    limits: {
      org: { rate: '10/day', by: 'tenant', plans: { pro: { burst: 50 }, gold: { burst: 70 } } },
      user: { rate: '1000/day', by: 'jwt:sub' },
    },
    consumers: { ...consumer('ci', { tenant: 'known', plan: 'gold' }), ...consumer('app') },
  });
  const claims = { sub: 'ann', org: { id: 7 }, plan: 'Pro', aud: 'api' };
  const quotaWith = async (token) => quotaOf(await call(url, '/', bearing(await token)));
  expect(await quotaWith(sign(claims))).toBe('49 of 50');
  expect(await quotaWith(sign({ ...claims, sub: 'bob' }))).toBe('48 of 50');
  expect(await quotaWith(sign({ ...claims, org: { id: 'known' } }))).toBe('69 of 70');
  const both = { ...as('app').headers, ...bearing(await sign(claims)).headers };
  expect(quotaOf(await call(url, '/', { headers: both }))).toBe('47 of 50');

  const bad = [
    sign(claims, Buffer.from('another secret')),
    sign({ ...claims, exp: 1 }),
    sign({ ...claims, aud: 'other' }),
    new UnsecuredJWT(claims).encode(),
    'a.b.c',
    sign({ ...claims, org: { id: { nested: true } } }),
  ];
  for (const [i, token] of bad.entries()) expect(await quotaWith(token)).toBe(`${9 - i} of 10`);
});

test('a policy may refuse unknown callers, and says when it cannot tell', async () => {
  const [upstream, keys] = [await startUpstream(), await startUpstream((_, r) => r.end('<html>'))];
  const gateway = await startGateway({
    upstream: upstream.url,
    unknownCallers: 'refuse',
    jwt: { jwks: keys.url },
    consumers: consumer('ci'),
    exempt: { path: '/healthz' },
  });
  const token = await (await signer('a')).sign({});
  expect(await call(gateway.url)).toMatchObject({ headers: { 'www-authenticate': 'Bearer' } });
  expect(
    await statusesOf(gateway.url, '/', as('other'), as('ci'), '/healthz', bearing(token)),
  ).toEqual([401, 401, 200, 200, 503]);
  expect(upstream.requests).toHaveLength(2);
  await expect.poll(() => gateway.logs(/cannot be verified/)).toHaveLength(1);
});

test('a JWKS is fetched seldom, follows a rotation, and outlasts its server', async () => {
  fakeTime();
  const [first, second, stranger] = await Promise.all(['a', 'b', 'c'].map(signer));
  const keys = [first.jwk];
  const server = await startUpstream((_, response) => response.end(JSON.stringify({ keys })));
  const verifier = new TokenVerifier({ keys: new URL(server.url) });
  const subOf = async (token) => (await verifier.verify(await token))?.sub;

  expect(await subOf(first.sign({ sub: '1' }))).toBe('1');
  for (let i = 0; i < 20; i++) expect(await subOf(stranger.sign({ sub: i }))).toBeUndefined();
  expect(await subOf(sign({ sub: 'x' }, Buffer.from(first.jwk.x)))).toBeUndefined();
  expect(server.requests).toHaveLength(1);

  keys.push(second.jwk);
  vi.advanceTimersByTime(6000);
  expect(await subOf(second.sign({ sub: '2' }))).toBe('2');
  expect(await subOf(second.sign({ sub: 'no id' }, false))).toBe('no id');
  server.stop();
  vi.advanceTimersByTime(3_600_000);
  await expect(subOf(stranger.sign({}))).rejects.toThrow(/cannot fetch/);
  expect(await subOf(first.sign({ sub: '3' }))).toBe('3');
});

test('a remembered token is answered at once, and still expires', async () => {
  fakeTime();
  const verifier = new TokenVerifier({ keys: SECRET });
  const token = await sign({ sub: 'ann', exp: Math.floor(Date.now() / 1000) + 10 });
  await verifier.verify(token);
  expect(verifier.verify(token).sub).toBe('ann');
  vi.setSystemTime(Date.now() + 16_000);
  expect(await verifier.verify(token)).toBeUndefined();
});

test('the log and a metric say why tokens fail', async () => {
  const node = await startNode({ jwt: { secret: SECRET, audience: 'api', issuer: 'us' } });
  const good = { aud: 'api', iss: 'us' };
  const tokens = {
    audience: sign({ iss: 'us', client_id: 'api' }),
    issuer: sign({ ...good, iss: 'them' }),
    expired: sign({ ...good, exp: 1 }),
    not_yet_valid: sign({ ...good, nbf: 2 ** 40 }),
    signature: sign(good, Buffer.from('another secret')),
    algorithm: (await signer('a')).sign(good),
    malformed: 'a.b.c',
  };
  for (const token of [...Object.values(tokens), sign(good), 'opaque']) {
    await node.send(2, bearing(await token).headers);
  }
  const samples = Object.entries(samplesOf((await call(node.admin, '/metrics')).text));
  expect(samples.filter(([name]) => name.includes('invalid_tokens'))).toEqual(
    Object.keys(tokens).map((reason) => [`weirgate_invalid_tokens_total{reason="${reason}"}`, 2]),
  );
  await expect
    .poll(() => node.logs(/^tokens failed/).map(({ reason }) => reason))
    .toEqual(Object.keys(tokens));
  expect(node.lines.join()).not.toContain('eyJ');
});

test('no spelling of a token makes its caller anonymous', async () => {
  const node = await startNode({
    jwt: { secret: SECRET },
    limits: { user: { rate: '1/day', by: 'jwt:sub' } },
  });
  const [token, other] = [await sign({ sub: 'ann' }), await sign({ sub: 'bob' })];
  const statusWith = async (authorization) => (await node.send(1, { authorization }))[0];
  expect(await statusWith(`Bearer ${token}`)).toBe(200);
  for (const sent of [token, `JWT ${token}`, `Token token="${token}"`]) {
    expect(await statusWith(sent), sent).toBe(429);
  }
  const tails = [' x', ',', '=', '!', '.x', `, Bearer ${other}`];
  for (const sent of [
    ...tails.map((tail) => `Bearer ${token}${tail}`),
    `Bearer\t${token}`,
    `JWT ${other} ${token}`,
  ]) {
    expect(await statusWith(sent), sent).toBe(400);
  }
  expect(await statusWith(`Bearer ${token}.cipher.tag`)).toBe(400);
});

const pemOf = (key) =>
  key.export({ type: key.type === 'public' ? 'spki' : 'pkcs8', format: 'pem' });
const rsa = generateKeyPairSync('rsa', { modulusLength: 2048 });
const ann = { name: 'ann', algorithm: 'HS256', secret: SECRET };
const bob = { name: 'bob', algorithm: 'RS256', publicKey: pemOf(rsa.publicKey) };

test('a token is checked only with the key and the algorithm of the signer that it names', async () => {
  const verifier = jwtSchema('.').parse({ signers: [ann, bob], signerClaim: 'kid' });
  const outcomeOf = async (token) => {
    let fault;
    const claims = await verifier.verify(await token, { badToken: (why) => (fault = why) });
    return claims?.kid ?? fault;
  };
  const cases = [
    ['ann', sign({ kid: 'ann' })],
    ['bob', sign({}, rsa.privateKey, { alg: 'RS256', kid: 'bob' })],
    ['ann', sign({ kid: 'ann' }, undefined, { alg: 'HS256', kid: 'bob' })],
    ['algorithm', sign({ kid: 'bob' }, undefined, { alg: 'HS256', kid: 'ann' })],
    ['algorithm', sign({ kid: 'bob' }, Buffer.from(bob.publicKey))],
    ['algorithm', sign({ kid: 'bob' }, rsa.privateKey, { alg: 'PS256' })],
    ['algorithm', sign({ kid: 'ann' }, undefined, { alg: 'HS512' })],
    ['algorithm', new UnsecuredJWT({ kid: 'ann' }).encode()],
    ['signature', sign({ kid: 'ann' }, Buffer.from('another secret'))],
    ...['eve', 'constructor', ['ann'], undefined].map((kid) => ['unknown_key', sign({ kid })]),
    ['malformed', 'a.b.c'],
    ['malformed', 'a.e30.c'],
  ];
  for (const [i, [outcome, token]] of cases.entries()) {
    expect(await outcomeOf(token), `case ${i}`).toBe(outcome);
  }
});

test('a token may be required to have a claim', async () => {
  const verifier = jwtSchema('.').parse({ secret: SECRET, requiredClaims: 'exp' });
  expect(await verifier.verify(await sign({}))).toBeUndefined();
  expect(await verifier.verify(await sign({ exp: 2 ** 40 }))).toBeDefined();
});

test.each([
  ['at least 32 bytes', { signers: [{ ...ann, secret: 'short' }] }],
  ['no shared secret', { signers: [{ ...ann, secret: bob.publicKey }] }],
  ['HS256 needs a secret', { signers: [{ ...bob, algorithm: 'HS256' }] }],
  ['RS256 needs a publicKey', { signers: [{ ...ann, algorithm: 'RS256' }] }],
  ['ES256 needs a key on the curve', { signers: [{ ...bob, algorithm: 'ES256' }] }],
  ['must be one of HS256', { signers: [{ ...ann, algorithm: 'none' }] }],
  ['is a private key', { signers: [{ ...bob, publicKey: pemOf(rsa.privateKey) }] }],
  ['needs one of secret and publicKey', { signers: [{ ...bob, secret: SECRET }] }],
  ['one name twice', { signers: [ann, ann] }],
  ['or else signers', { signers: [ann], secret: SECRET }],
  ['needs signers', { secret: SECRET, signerClaim: 'kid' }],
])('signers are refused with "%s"', (message, written) => {
  const { issues } = jwtSchema('.').safeParse(written).error;
  expect(issues.map((issue) => issue.message)).toEqual([expect.stringContaining(message)]);
});
