// The signing algorithms of RFC 7518 and 8037: the key that each needs, and how it is checked.
import {
  constants,
  createHmac,
  type KeyObject,
  type SigningOptions,
  timingSafeEqual,
  verify,
} from 'node:crypto';
import type { Jwt } from './jwt.ts';

export interface SigningAlgorithm {
  /** The key that it takes, in words for an error message. */
  readonly needs: string;
  suits(key: KeyObject): boolean;
  /** The key must suit it. */
  verify(jwt: Jwt, key: KeyObject): boolean | Promise<boolean>;
}

const LEAST_RSA_BITS = 2048;

const hmac = (hash: string): SigningAlgorithm => ({
  needs: 'a secret',
  suits: (key) => key.type === 'secret',
  verify({ signed, signature }, key) {
    // By way of text it lands in Node's pool. A Buffer of its own is slow to collect.
    const expected = Buffer.from(createHmac(hash, key).update(signed).digest('binary'), 'binary');
    const given = Buffer.from(signature, 'base64url');
    return given.length === expected.length && timingSafeEqual(given, expected);
  },
});

/** A public key's check can take milliseconds and any caller can ask for one, so it stays off the event loop. */
const inThreadPool =
  (hash: string | null, options: SigningOptions): SigningAlgorithm['verify'] =>
  ({ signed, signature }, key) =>
    new Promise((resolve) => {
      const given = Buffer.from(signature, 'base64url');
      verify(hash, Buffer.from(signed), { key, ...options }, given, (error, isValid) =>
        resolve(!error && isValid),
      );
    });

const rsa = (hash: string, options: SigningOptions): SigningAlgorithm => ({
  needs: `an RSA key of at least ${LEAST_RSA_BITS} bits`,
  suits: (key) =>
    key.asymmetricKeyType === 'rsa' &&
    (key.asymmetricKeyDetails?.modulusLength ?? 0) >= LEAST_RSA_BITS,
  verify: inThreadPool(hash, options),
});

const ecdsa = (hash: string, curve: string): SigningAlgorithm => ({
  needs: `a key on the curve ${curve}`,
  suits: (key) => key.asymmetricKeyDetails?.namedCurve === curve,
  verify: inThreadPool(hash, { dsaEncoding: 'ieee-p1363' }),
});

const ED25519: SigningAlgorithm = {
  needs: 'an Ed25519 key',
  suits: (key) => key.asymmetricKeyType === 'ed25519',
  verify: inThreadPool(null, {}),
};

const PKCS1 = { padding: constants.RSA_PKCS1_PADDING };
const PSS = {
  padding: constants.RSA_PKCS1_PSS_PADDING,
  saltLength: constants.RSA_PSS_SALTLEN_DIGEST,
};

/** By the `alg` of a token's header. */
export const SIGNING_ALGORITHMS: ReadonlyMap<string, SigningAlgorithm> = new Map([
  ['HS256', hmac('sha256')],
  ['HS384', hmac('sha384')],
  ['HS512', hmac('sha512')],
  ['RS256', rsa('sha256', PKCS1)],
  ['RS384', rsa('sha384', PKCS1)],
  ['RS512', rsa('sha512', PKCS1)],
  ['PS256', rsa('sha256', PSS)],
  ['PS384', rsa('sha384', PSS)],
  ['PS512', rsa('sha512', PSS)],
  ['ES256', ecdsa('sha256', 'prime256v1')],
  ['ES384', ecdsa('sha384', 'secp384r1')],
  ['ES512', ecdsa('sha512', 'secp521r1')],
  ['EdDSA', ED25519],
  ['Ed25519', ED25519],
]);
