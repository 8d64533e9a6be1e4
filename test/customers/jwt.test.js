// Holds the verifier to jose, which signs these tokens and judges them too.
import { createSecretKey, generateKeyPairSync, sign } from 'node:crypto';
import fc from 'fast-check';
import { CompactSign, exportJWK, jwtVerify } from 'jose';
import { expect, onTestFinished, test, vi } from 'vitest';
import { SIGNING_ALGORITHMS } from '../../src/customers/signatures.ts';
import { TokenVerifier } from '../../src/customers/token-verifier.ts';
import { startUpstream } from '../support/http.js';

const NOW = 1_800_000_000;
const SECRET = 'ein Schlüssel, der länger als 32 Bytes ist';
const secret = createSecretKey(SECRET, 'utf8');
const onCurve = (namedCurve) => generateKeyPairSync('ec', { namedCurve });
const PAIRS = {
  HS: { publicKey: SECRET, privateKey: secret },
  RS: generateKeyPairSync('rsa', { modulusLength: 2048 }),
  ES256: onCurve('P-256'),
  ES384: onCurve('P-384'),
  ES512: onCurve('P-521'),
  Ed: generateKeyPairSync('ed25519'),
};
const pairFor = (alg) => PAIRS[alg] ?? PAIRS[alg.slice(0, 2).replace('PS', 'RS')];
const ALGORITHMS = [...SIGNING_ALGORITHMS.keys()];

const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
const signBytes = (bytes, alg = 'HS256', header = {}) =>
  new CompactSign(bytes)
    .setProtectedHeader({ alg, ...header })
    .sign(pairFor(alg).privateKey, { crit: { ours: true } });
const signed = (claims, ...rest) => signBytes(Buffer.from(JSON.stringify(claims)), ...rest);

/** The claims, or else the fault. */
async function outcomeOf(verifier, token) {
  let fault;
  return (await verifier.verify(token, { badToken: (why) => (fault = why) })) ?? fault;
}

const byJose = (token, key, rules) =>
  jwtVerify(token, key === SECRET ? secret : key, { ...rules, clockTolerance: 5 }).then(
    ({ payload }) => payload,
    () => undefined,
  );

function stopClock() {
  vi.useFakeTimers({ toFake: ['Date'], now: NOW * 1000 + 500 });
  onTestFinished(() => vi.useRealTimers());
}

test.each(ALGORITHMS)('a token signed with %s is believed only under its own key', async (alg) => {
  const token = await signed({ sub: 'ann' }, alg);
  for (const [name, { publicKey }] of Object.entries(PAIRS)) {
    const expected = PAIRS[name] === pairFor(alg) ? { sub: 'ann' } : 'algorithm';
    expect(await outcomeOf(new TokenVerifier({ keys: publicKey }), token), name).toEqual(expected);
  }
});

test('no change to a token is believed, even once the token is remembered', async () => {
  const genuine = await Promise.all(
    ALGORITHMS.map(async (alg) => {
      const verifier = new TokenVerifier({ keys: pairFor(alg).publicKey });
      const token = await signed({ sub: 'ann' }, alg);
      for (let i = 0; i < 20; i++) expect(await verifier.verify(token)).toEqual({ sub: 'ann' });
      expect(verifier.verify(token), 'remembered').toBe(verifier.verify(token));
      return { alg, verifier, parts: token.split('.') };
    }),
  );
  const changes = [
    ([, claims, signature], n) => [encode({ alg: 'none', n }), claims, n % 2 ? signature : ''],
    ([, claims, signature], n) => [encode({ alg: ALGORITHMS.at(n % 14), n }), claims, signature],
    ([header, , signature], n) => [header, encode({ sub: n }), signature],
    ([header, claims, signature], n) => [header, claims, signature.slice(0, n % signature.length)],
    ([header, claims, signature]) => [header, claims, `${signature}AAAA`],
    ([header, claims, signature], n) => {
      const bytes = Buffer.from(signature, 'base64url');
      bytes[n % bytes.length] ^= 1 << (n % 7);
      return [header, claims, bytes.toString('base64url')];
    },
  ];
  const isRefused = async ({ verifier, parts }, change, n) =>
    (await verifier.verify(change(parts, n).join('.'))) === undefined;
  await fc.assert(
    fc.asyncProperty(fc.constantFrom(...genuine), fc.constantFrom(...changes), fc.nat(), isRefused),
    { seed: 1, numRuns: 600 },
  );
});

test('claims are judged as jose judges them', async () => {
  stopClock();
  const odd = fc.constantFrom(null, true, '', `${NOW}`, [], {}, [NOW]);
  const mostly = (usual) => fc.oneof({ weight: 8, arbitrary: usual }, odd);
  const time = mostly(fc.integer({ min: -14, max: 14 }).map((halves) => NOW + halves / 2));
  const name = fc.constantFrom('a', 'b', 'ab');
  const names = fc.array(name, { minLength: 1, maxLength: 2 });
  const anyClaims = fc.record(
    {
      iss: mostly(fc.oneof(name, name, names)),
      aud: mostly(fc.oneof(name, names)),
      iat: time,
      nbf: time,
      exp: time,
      sub: fc.string({ unit: 'binary' }),
    },
    { requiredKeys: [] },
  );
  const anyRules = fc.record(
    {
      issuer: names,
      audience: names,
      requiredClaims: fc.subarray(['exp', 'sub', 'toString'], { maxLength: 1 }),
    },
    { requiredKeys: [] },
  );
  let believed = 0;
  async function agrees(claims, rules) {
    const token = await signed(claims);
    const expected = await byJose(token, SECRET, rules);
    if (expected) believed++;
    expect(new TokenVerifier({ keys: SECRET, ...rules }).verify(token)).toEqual(expected);
  }
  await fc.assert(fc.asyncProperty(anyClaims, anyRules, agrees), { seed: 1, numRuns: 2000 });
  expect(believed).toBeGreaterThan(100);
});

test.each([
  ['a critical extension', () => signed({}, 'HS256', { crit: ['ours'], ours: 1 })],
  ['a list for claims', () => signed([])],
  ['null for claims', () => signed(null)],
  ['claims that are not UTF-8', () => signBytes(Buffer.from('{"sub":"\xff"}', 'latin1'))],
  ['no algorithm', () => `${encode({ typ: 'JWT' })}.${encode({})}.AAAA`],
  ['a list for an algorithm', () => `${encode({ alg: ['HS256'] })}.${encode({})}.AAAA`],
])('a token with %s is malformed', async (_, make) => {
  const token = await make();
  expect(await outcomeOf(new TokenVerifier({ keys: SECRET }), token)).toBe('malformed');
  expect(await byJose(token, SECRET)).toBeUndefined();
});

test('a short RSA key verifies nothing, whether it is in a file or in a JWKS', async () => {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 1024 });
  const text = `${encode({ alg: 'RS256' })}.${encode({})}`;
  const token = `${text}.${sign('sha256', Buffer.from(text), privateKey).toString('base64url')}`;
  const jwks = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  const server = await startUpstream((_, response) => response.end(jwks));
  for (const keys of [publicKey, new URL(server.url)])
    expect(await outcomeOf(new TokenVerifier({ keys }), token)).toBe('algorithm');
});

test('a public key is used off the event loop, once for each token, which still expires', async () => {
  stopClock();
  const verifier = new TokenVerifier({ keys: PAIRS.RS.publicKey });
  const token = await signed({ exp: NOW + 10 }, 'RS256');
  const first = verifier.verify(token);
  expect(first).toBeInstanceOf(Promise);
  await first;
  expect(verifier.verify(token)).toEqual({ exp: NOW + 10 });
  vi.setSystemTime((NOW + 15) * 1000);
  expect(await outcomeOf(verifier, token)).toBe('expired');
});
