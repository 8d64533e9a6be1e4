import type { KeyObject } from 'node:crypto';
import {
  decodeJwt,
  decodeProtectedHeader,
  errors,
  type JWTPayload,
  type JWTVerifyGetKey,
  jwtVerify,
} from 'jose';
import { LRUCache } from 'lru-cache';
import type { Observer } from '../core/observer.ts';
import { copyOf } from '../core/text.ts';
import type { Claims, Tokens } from '../policy/directory.ts';
import { isTokenShaped } from '../policy/presented.ts';
import { KeysUnavailableError, keySetAt } from './key-set.ts';

/** One of several parties, each of which signs with its own key and by one algorithm. */
export interface Signer {
  readonly algorithm: string;
  readonly key: string | KeyObject;
}

export interface Signers {
  /** The claim, or else the field of the header, in which a token names its signer. */
  readonly claim: string;
  readonly byName: ReadonlyMap<string, Signer>;
}

export interface TokenOptions extends Partial<Pick<Tokens, 'tenantClaim' | 'planClaim'>> {
  /** A shared secret, the URL of a JWKS, a public key, or a key for each signer. */
  readonly keys: string | URL | KeyObject | Signers;
  readonly issuer: string[] | undefined;
  readonly audience: string[] | undefined;
  readonly requiredClaims?: string[] | undefined;
}

const CLOCK_TOLERANCE_S = 5;
// A token whose key is withdrawn is believed for this much longer at most.
const REMEMBER_MS = 60_000;
const REMEMBERED_CHARACTERS = 2 ** 24;

/** Why a token counts as none. */
type TokenFault =
  | 'malformed'
  | 'algorithm'
  | 'unknown_key'
  | 'signature'
  | 'expired'
  | 'not_yet_valid'
  | 'issuer'
  | 'audience';

/** By jose's code, or by the claim that it names. */
const FAULTS: Record<string, TokenFault> = {
  ERR_JOSE_NOT_SUPPORTED: 'algorithm',
  ERR_JOSE_ALG_NOT_ALLOWED: 'algorithm',
  ERR_JWKS_NO_MATCHING_KEY: 'unknown_key',
  ERR_JWKS_MULTIPLE_MATCHING_KEYS: 'signature',
  ERR_JWS_SIGNATURE_VERIFICATION_FAILED: 'signature',
  exp: 'expired',
  nbf: 'not_yet_valid',
  iss: 'issuer',
  aud: 'audience',
};

function faultOf(error: unknown): TokenFault {
  // jose throws this for a key that does not suit the token's algorithm.
  if (error instanceof TypeError) return 'algorithm';
  const { claim, code = '' } = error as { claim?: string; code?: string };
  return FAULTS[claim ?? code] ?? 'malformed';
}

const fixedKey =
  (key: string | KeyObject): JWTVerifyGetKey =>
  () =>
    typeof key === 'string' ? Buffer.from(key) : key;

/** As yet unverified, so it may only choose the key. */
function signerNamedIn(token: string, claim: string): unknown {
  const payload = decodeJwt(token);
  if (Object.hasOwn(payload, claim)) return payload[claim];
  try {
    return decodeProtectedHeader(token)[claim];
  } catch {
    // Its TypeError would be taken for a wrong algorithm.
    throw new errors.JWSInvalid();
  }
}

/** Verifies JWTs, and remembers the good ones, since a signature costs more than a whole request. */
export class TokenVerifier implements Tokens {
  readonly tenantClaim: string | undefined;
  readonly planClaim: string | undefined;
  private readonly check: (token: string) => Promise<JWTPayload>;
  private readonly verified = new LRUCache<string, JWTPayload>({
    ttl: REMEMBER_MS,
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (_, token) => token.length,
  });

  constructor(private readonly options: TokenOptions) {
    const { keys } = options;
    this.tenantClaim = options.tenantClaim;
    this.planClaim = options.planClaim;
    if (typeof keys === 'object' && 'byName' in keys) {
      this.check = (token) => this.payloadFromSigner(token, keys);
    } else {
      const keyFor = keys instanceof URL ? keySetAt(keys) : fixedKey(keys);
      this.check = (token) => this.payloadOf(token, keyFor);
    }
  }

  verify(token: string, observer: Observer = {}): Claims | undefined | Promise<Claims | undefined> {
    const known = this.verified.get(token);
    if (known && Date.now() / 1000 < (known.exp ?? Infinity) + CLOCK_TOLERANCE_S) return known;
    return isTokenShaped(token) ? this.verifyAnew(token, observer) : undefined;
  }

  private async verifyAnew(token: string, observer: Observer = {}): Promise<Claims | undefined> {
    try {
      const payload = await this.check(token);
      this.verified.set(copyOf(token), payload);
      return payload;
    } catch (error) {
      if (error instanceof KeysUnavailableError) throw error;
      observer.badToken?.(faultOf(error));
      return undefined;
    }
  }

  private async payloadFromSigner(token: string, { claim, byName }: Signers): Promise<JWTPayload> {
    const name = signerNamedIn(token, claim);
    const signer = typeof name === 'string' ? byName.get(name) : undefined;
    if (!signer) throw new errors.JWKSNoMatchingKey();
    const payload = await this.payloadOf(token, fixedKey(signer.key), [signer.algorithm]);
    // A limit by this claim then counts each signer, even one that is named in the header.
    return { ...payload, [claim]: name };
  }

  private async payloadOf(
    token: string,
    keyFor: JWTVerifyGetKey,
    algorithms?: string[],
  ): Promise<JWTPayload> {
    const { issuer, audience, requiredClaims } = this.options;
    const checks = {
      issuer,
      audience,
      requiredClaims,
      algorithms,
      clockTolerance: CLOCK_TOLERANCE_S,
    };
    try {
      return (await jwtVerify(token, keyFor, checks)).payload;
    } catch (error) {
      if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
      // A token without a key id may be from any of them, as during a rotation.
      for await (const key of error) {
        try {
          return await this.payloadOf(token, () => key);
        } catch (fault) {
          // Its claims are read only once its signature is good.
          if ((fault as { claim?: string }).claim) throw fault;
        }
      }
      throw error;
    }
  }
}
