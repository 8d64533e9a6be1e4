import { hash, randomBytes } from 'node:crypto';
import { AMBIGUOUS, NOTHING, type Presented, presentedIn } from './presented.ts';
import type { PolicyRequest } from './request.ts';
import {
  type Claims,
  isTokenShaped,
  type OnBadToken,
  resemblesToken,
  type TokenVerifier,
} from './tokens.ts';

/** What a policy has verified about a caller. */
export interface Identity {
  readonly consumer?: string | undefined;
  readonly tenant?: string | undefined;
  /** In lower case. */
  readonly plan?: string | undefined;
  readonly claims?: Claims | undefined;
}

export interface Tokens {
  readonly verifier: TokenVerifier;
  readonly tenantClaim: string | undefined;
  readonly planClaim: string | undefined;
}

/** Who a policy knows. */
export interface Directory {
  readonly byKeyHash: ReadonlyMap<string, Identity>;
  readonly byName: ReadonlyMap<string, Identity>;
  readonly tenantPlans: ReadonlyMap<string, string>;
  readonly tokens: Tokens | undefined;
  readonly refusesUnknown: boolean;
}

/** Undefined for a caller who has no valid key or token. */
export type Identified = Identity | undefined;

export function newApiKey(): string {
  return `wg_${randomBytes(32).toString('base64url')}`;
}

/** In hex. A header's text has one character for each byte. */
export function hashApiKey(key: string | Buffer): string {
  return hash('sha256', typeof key === 'string' ? Buffer.from(key, 'latin1') : key);
}

/** Answers at once, unless a token is new. Rejects only if the keys to verify it cannot be had. */
export function identify(
  directory: Directory,
  request: PolicyRequest,
  onBadToken?: OnBadToken,
): Identified | typeof AMBIGUOUS | Promise<Identified> {
  const { byKeyHash, tokens } = directory;
  if (byKeyHash.size === 0 && tokens === undefined) return undefined;
  const authorization = presentedIn(request, 'authorization');
  const apiKey = byKeyHash.size === 0 ? NOTHING : presentedIn(request, 'x-api-key');
  if (authorization === AMBIGUOUS || apiKey === AMBIGUOUS) return AMBIGUOUS;
  const consumer = byKeyHash.size === 0 ? undefined : holderOf([apiKey, authorization], byKeyHash);
  const token = tokens && tokenIn(authorization);
  if (consumer === AMBIGUOUS || token === AMBIGUOUS) return AMBIGUOUS;
  const claims = token === undefined ? undefined : tokens?.verifier.verify(token, onBadToken);
  return claims instanceof Promise
    ? claims.then(
        (verified) => withClaims(directory, consumer, verified),
        (error) => consumer ?? Promise.reject(error),
      )
    : withClaims(directory, consumer, claims);
}

/** A claim that is text or a number. `a.b` is a claim of that name, or else `b` within `a`. */
export function claimOf(claims: Claims | undefined, name: string | undefined): string | undefined {
  if (claims === undefined || name === undefined) return undefined;
  const value = Object.hasOwn(claims, name)
    ? claims[name]
    : name.split('.').reduce((outer: unknown, step) => (outer as Claims | null)?.[step], claims);
  return (typeof value === 'string' && value !== '') || typeof value === 'number'
    ? `${value}`
    : undefined;
}

function holderOf(
  headers: readonly Presented[],
  byKeyHash: Directory['byKeyHash'],
): Identified | typeof AMBIGUOUS {
  let holder: Identified;
  for (const { offered, buried } of headers) {
    for (const key of offered) {
      const found = byKeyHash.get(hashApiKey(key));
      if (found && holder && found !== holder) return AMBIGUOUS;
      holder ??= found;
    }
    if (buried.some((key) => byKeyHash.has(hashApiKey(key)))) return AMBIGUOUS;
  }
  return holder;
}

function tokenIn({ offered, buried }: Presented): string | undefined | typeof AMBIGUOUS {
  if (buried.some(resemblesToken)) return AMBIGUOUS;
  const [token, second] = offered.filter(resemblesToken);
  if (token === undefined) return offered.length === 1 ? offered[0] : undefined;
  // Lenient decoders skip padding and stray characters in a signature.
  return second === undefined && isTokenShaped(token) ? token : AMBIGUOUS;
}

/** What the policy says of a consumer or a tenant outranks what a token says. */
function withClaims(
  { tokens, tenantPlans }: Directory,
  consumer: Identified,
  claims: Claims | undefined,
): Identified {
  if (claims === undefined) return consumer;
  if (consumer?.tenant !== undefined) return { ...consumer, claims };
  const tenant = claimOf(claims, tokens?.tenantClaim);
  const plan = tenantPlans.get(tenant ?? '') ?? claimOf(claims, tokens?.planClaim)?.toLowerCase();
  return { consumer: consumer?.consumer, tenant, plan: consumer?.plan ?? plan, claims };
}
