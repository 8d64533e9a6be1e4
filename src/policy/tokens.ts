import { errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from 'jose';
import { LRUCache } from 'lru-cache';
import { KeysUnavailableError, keySetAt } from './key-set.ts';

export type Claims = JWTPayload;

export interface TokenOptions {
  /** A shared secret, or the URL of a JWKS. */
  readonly keys: string | URL;
  readonly issuer: string[] | undefined;
  readonly audience: string[] | undefined;
}

const CLOCK_TOLERANCE_S = 5;
// A token whose key is withdrawn is believed for this much longer at most.
const REMEMBER_MS = 60_000;
const REMEMBERED_CHARACTERS = 2 ** 24;
const TOKEN_SHAPE = /^[\w-]+\.[\w-]+\.[\w-]+$/;

/** Verifies JWTs, and remembers the good ones, since a signature costs more than a whole request. */
export class TokenVerifier {
  private readonly options: TokenOptions;
  private readonly keyFor: JWTVerifyGetKey;
  private readonly verified = new LRUCache<string, Claims>({
    ttl: REMEMBER_MS,
    maxSize: REMEMBERED_CHARACTERS,
    sizeCalculation: (_, token) => token.length,
  });

  constructor(options: TokenOptions) {
    const { keys } = options;
    this.options = options;
    this.keyFor = keys instanceof URL ? keySetAt(keys) : () => Buffer.from(keys);
  }

  /** Undefined for a token that is not valid. */
  verify(token: string): Claims | undefined | Promise<Claims | undefined> {
    const known = this.verified.get(token);
    if (known && Date.now() / 1000 < (known.exp ?? Infinity) + CLOCK_TOLERANCE_S) return known;
    return TOKEN_SHAPE.test(token) ? this.verifyAnew(token) : undefined;
  }

  private async verifyAnew(token: string): Promise<Claims | undefined> {
    try {
      const payload = await this.payloadOf(token, this.keyFor);
      // A slice of a header would keep the whole header in memory.
      this.verified.set(Buffer.from(token).toString(), payload);
      return payload;
    } catch (error) {
      if (error instanceof KeysUnavailableError) throw error;
      return undefined;
    }
  }

  private async payloadOf(token: string, keyFor: JWTVerifyGetKey): Promise<Claims> {
    const { issuer, audience } = this.options;
    const checks = { issuer, audience, clockTolerance: CLOCK_TOLERANCE_S };
    try {
      return (await jwtVerify(token, keyFor, checks)).payload;
    } catch (error) {
      if (!(error instanceof errors.JWKSMultipleMatchingKeys)) throw error;
      // A token without a key id may be from any of them, as during a rotation.
      for await (const key of error) {
        const payload = await this.payloadOf(token, () => key).catch(() => undefined);
        if (payload) return payload;
      }
      throw error;
    }
  }
}
