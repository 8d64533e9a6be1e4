import type { KeyObject } from 'node:crypto';
import { errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from 'jose';
import { LRUCache } from 'lru-cache';
import type { Observer } from '../core/observer.ts';
import { copyOf } from '../core/text.ts';
import type { Claims, Tokens } from '../policy/directory.ts';
import { isTokenShaped } from '../policy/presented.ts';
import { KeysUnavailableError, keySetAt } from './key-set.ts';

export interface TokenOptions extends Partial<Pick<Tokens, 'tenantClaim' | 'planClaim'>> {
  /** A shared secret, the URL of a JWKS, or a public key. */
  readonly keys: string | URL | KeyObject;
  readonly issuer: string[] | undefined;
  readonly audience: string[] | undefined;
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

/** Verifies JWTs, and remembers the good ones, since a signature costs more than a whole request. */
export class TokenVerifier implements Tokens {
  readonly tenantClaim: string | undefined;
  readonly planClaim: string | undefined;
  private readonly keyFor: JWTVerifyGetKey;
  private readonly verified = new LRUCache<string, JWTPayload>({
    ttl: REMEMBER_MS,
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (_, token) => token.length,
  });

  constructor(private readonly options: TokenOptions) {
    const { keys } = options;
    this.tenantClaim = options.tenantClaim;
    this.planClaim = options.planClaim;
    this.keyFor =
      keys instanceof URL
        ? keySetAt(keys)
        : () => (typeof keys === 'string' ? Buffer.from(keys) : keys);
  }

  verify(token: string, observer: Observer = {}): Claims | undefined | Promise<Claims | undefined> {
    const known = this.verified.get(token);
    if (known && Date.now() / 1000 < (known.exp ?? Infinity) + CLOCK_TOLERANCE_S) return known;
    return isTokenShaped(token) ? this.verifyAnew(token, observer) : undefined;
  }

  private async verifyAnew(token: string, observer: Observer = {}): Promise<Claims | undefined> {
    try {
      const payload = await this.payloadOf(token, this.keyFor);
      this.verified.set(copyOf(token), payload);
      return payload;
    } catch (error) {
      if (error instanceof KeysUnavailableError) throw error;
      observer.badToken?.(faultOf(error));
      return undefined;
    }
  }

  private async payloadOf(token: string, keyFor: JWTVerifyGetKey): Promise<JWTPayload> {
    const { issuer, audience } = this.options;
    const checks = { issuer, audience, clockTolerance: CLOCK_TOLERANCE_S };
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
