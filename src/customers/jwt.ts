// The format of a signed JWT (RFC 7515 and 7519), and the checks on its claims.
import type { Claims } from '../policy/directory.ts';

/** Why a token counts as none. */
export type TokenFault =
  | 'malformed'
  | 'algorithm'
  | 'unknown_key'
  | 'signature'
  | 'expired'
  | 'not_yet_valid'
  | 'issuer'
  | 'audience';

export interface JwtHeader extends Claims {
  readonly alg: string;
}

/** A token taken apart. Nothing in it is verified. */
export interface Jwt {
  readonly header: JwtHeader;
  readonly claims: Claims;
  /** The text that the signature covers. */
  readonly signed: string;
  /** In base64url. */
  readonly signature: string;
}

export interface ClaimRules {
  readonly issuer: readonly string[] | undefined;
  readonly audience: readonly string[] | undefined;
  readonly requiredClaims?: readonly string[] | undefined;
}

const CLOCK_TOLERANCE_S = 5;
const FAULT_OF_MISSING = new Map<string, TokenFault>([
  ['exp', 'expired'],
  ['nbf', 'not_yet_valid'],
  ['iss', 'issuer'],
  ['aud', 'audience'],
]);

const strictUtf8 = new TextDecoder('utf-8', { fatal: true });

function objectIn(base64url: string): Claims | undefined {
  try {
    const value = JSON.parse(strictUtf8.decode(Buffer.from(base64url, 'base64url')));
    return typeof value === 'object' && !Array.isArray(value) ? (value ?? undefined) : undefined;
  } catch {
    return undefined;
  }
}

/** An issuer gives all its tokens the same header, so the last one is kept. */
let last: { readonly text: string; readonly header: JwtHeader } | undefined;

function headerIn(text: string): JwtHeader | undefined {
  if (text === last?.text) return last.header;
  const header = objectIn(text);
  // We know no extensions, so a header that calls one critical cannot be honoured.
  if (typeof header?.alg !== 'string' || header.crit !== undefined) return undefined;
  last = { text, header: header as JwtHeader };
  return last.header;
}

/** Takes text for which `isTokenShaped` holds. Undefined if it is malformed. */
export function parseJwt(token: string): Jwt | undefined {
  const headerEnd = token.indexOf('.');
  const claimsEnd = token.indexOf('.', headerEnd + 1);
  const header = headerIn(token.slice(0, headerEnd));
  if (header === undefined) return undefined;
  const claims = objectIn(token.slice(headerEnd + 1, claimsEnd));
  if (claims === undefined) return undefined;
  return {
    header,
    claims,
    signed: token.slice(0, claimsEnd),
    signature: token.slice(claimsEnd + 1),
  };
}

/** The first check that the claims fail at this moment. */
export function faultInClaims(claims: Claims, rules: ClaimRules): TokenFault | undefined {
  const { iss, aud, iat = 0, nbf = 0, exp = Number.POSITIVE_INFINITY } = claims;
  const missing = rules.requiredClaims?.find((name) => !Object.hasOwn(claims, name));
  if (missing !== undefined) return FAULT_OF_MISSING.get(missing) ?? 'malformed';
  if (rules.issuer && !rules.issuer.includes(iss as string)) return 'issuer';
  const audiences = Array.isArray(aud) ? aud : [aud];
  if (rules.audience && !rules.audience.some((each) => audiences.includes(each))) return 'audience';
  const now = Math.floor(Date.now() / 1000);
  if (typeof iat !== 'number') return 'malformed';
  if (typeof nbf !== 'number' || nbf > now + CLOCK_TOLERANCE_S) return 'not_yet_valid';
  if (typeof exp !== 'number' || exp <= now - CLOCK_TOLERANCE_S) return 'expired';
  return undefined;
}
