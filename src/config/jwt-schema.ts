// The setting `jwt`: the keys that verify tokens, and the claims that name a caller.

import { createPublicKey, createSecretKey, type KeyObject } from 'node:crypto';
import { z } from 'zod';
import { SIGNING_ALGORITHMS, type SigningAlgorithm } from '../customers/signatures.ts';
import { type Signer, TokenVerifier } from '../customers/token-verifier.ts';
import type { Tokens } from '../policy/directory.ts';
import { httpUrl, ifOtherwiseSound, oneOrList, section, text } from './fields.ts';
import { fileContents } from './network-schema.ts';

const name = text(String, { type: ['string', 'integer'] });

// RFC 7518, 3.2. One token is enough to guess a shorter secret offline.
export const LEAST_SECRET_BYTES = 32;

const secret = text((written) => {
  if (written.includes('-----BEGIN')) {
    throw new RangeError('is a PEM key, which is no shared secret: name its file in publicKey');
  }
  if (Buffer.byteLength(written) < LEAST_SECRET_BYTES) {
    throw new RangeError(
      `must have at least ${LEAST_SECRET_BYTES} bytes, or tokens can be forged: make one with openssl rand -base64 48`,
    );
  }
  return written;
});

const pemText = text((written) => {
  if (written.includes('-----BEGIN')) return written;
  throw new RangeError('must be the text of a PEM public key, from its -----BEGIN line on');
});

function publicKeyFrom(source: z.ZodType<string>): z.ZodType<KeyObject> {
  return source.transform((pem, context) => {
    const isPrivate = pem.includes('PRIVATE KEY');
    try {
      if (!isPrivate) return createPublicKey(pem);
    } catch {
      // It is reported below, in words that say what to do.
    }
    context.addIssue(
      isPrivate
        ? 'is a private key: give the public one'
        : 'is not a PEM public key or certificate',
    );
    return z.NEVER;
  });
}

// Ed25519 is another name for EdDSA.
const ALGORITHMS = [...SIGNING_ALGORITHMS.keys()].filter((each) => each !== 'Ed25519');

/** What the algorithm needs, if the key is not that. */
function keyNeededBy({ algorithm, key }: Signer): string | undefined {
  const { suits, needs } = SIGNING_ALGORITHMS.get(algorithm) as SigningAlgorithm;
  if (typeof key !== 'string') return suits(key) ? undefined : needs;
  return suits(createSecretKey(key, 'utf8')) ? undefined : 'a publicKey, and no secret';
}

const signerSchema = section({
  name: name.describe('What its tokens have in signerClaim.'),
  algorithm: text(
    (written) => {
      const known = ALGORITHMS.find((each) => each.toLowerCase() === written.toLowerCase());
      if (known) return known;
      throw new RangeError(`must be one of ${ALGORITHMS.join(', ')}`);
    },
    { enum: ALGORITHMS },
  ).describe('The only one that its tokens may use.'),
  secret: secret.optional().describe('For HS256, HS384 or HS512. At least 32 bytes.'),
  publicKey: publicKeyFrom(pemText).optional().describe('The text of a PEM public key.'),
})
  .refine(({ secret, publicKey }) => !secret !== !publicKey, {
    error: 'needs one of secret and publicKey',
    ...ifOtherwiseSound,
  })
  .transform(({ name, algorithm, secret = '', publicKey }, context): [string, Signer] => {
    const signer = { algorithm, key: publicKey ?? secret };
    const needed = keyNeededBy(signer);
    if (needed) context.addIssue(`${algorithm} needs ${needed}`);
    return [name, signer];
  });

const signersSchema = oneOrList(signerSchema, { mayBeEmpty: true }).refine(
  (signers) => new Map(signers).size === signers.length,
  { error: 'has one name twice: a signer has one key', ...ifOtherwiseSound },
);

export const jwtSchema = (folder: string): z.ZodType<Tokens> =>
  section({
    secret: secret
      .optional()
      .describe('For tokens signed with HS256, HS384 or HS512. At least 32 bytes.'),
    jwks: httpUrl.optional().describe('The URL of the public keys.'),
    publicKey: publicKeyFrom(fileContents(folder))
      .optional()
      .describe('A PEM file of the public key.'),
    signers: signersSchema.optional().describe('Those who sign tokens, each with its own key.'),
    signerClaim: name.optional().describe('The claim that names the signer. Default: iss.'),
    issuer: oneOrList(name).optional().describe('What iss must be.'),
    audience: oneOrList(name).optional().describe('What aud must hold.'),
    requiredClaims: oneOrList(name)
      .optional()
      .describe('Claims that a token must have, such as exp.'),
    tenantClaim: name.optional().describe('The claim that names the tenant.'),
    planClaim: name.optional().describe('The claim that names the plan.'),
  })
    .refine(
      ({ secret, jwks, publicKey, signers }) =>
        [secret, jwks, publicKey, signers].filter(Boolean).length === 1,
      { error: 'needs one of secret, jwks and publicKey, or else signers', ...ifOtherwiseSound },
    )
    .refine(({ signers, signerClaim }) => signers !== undefined || signerClaim === undefined, {
      error: 'has signerClaim, which needs signers',
      ...ifOtherwiseSound,
    })
    .transform((written): Tokens => {
      const { secret = '', jwks, publicKey, signers, signerClaim = 'iss', ...claims } = written;
      const keys = signers
        ? { claim: signerClaim, byName: new Map(signers) }
        : (jwks ?? publicKey ?? secret);
      return new TokenVerifier({
        ...claims,
        keys,
        issuer: claims.issuer,
        audience: claims.audience,
      });
    });
