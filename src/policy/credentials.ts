import { hash, randomBytes } from 'node:crypto';
import type { PolicyRequest } from './request.ts';
import type { Claims, TokenVerifier } from './tokens.ts';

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
): Identified | Promise<Identified> {
  const { byKeyHash, tokens } = directory;
  if (byKeyHash.size === 0 && tokens === undefined) return undefined;
  const bearer = /^bearer +(\S+)$/i.exec(onlyValue(request.headers('authorization')) ?? '')?.[1];
  const consumer =
    holderOf(onlyValue(request.headers('x-api-key')), byKeyHash) ?? holderOf(bearer, byKeyHash);
  const claims = bearer === undefined ? undefined : tokens?.verifier.verify(bearer);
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

/** Of two different values, there is no telling which the upstream believes. */
export function onlyValue(values: readonly string[]): string | undefined {
  const [first] = values;
  return first && values.every((value) => value === first) ? first : undefined;
}

function holderOf(key: string | undefined, byKeyHash: Directory['byKeyHash']): Identified {
  return key === undefined || byKeyHash.size === 0 ? undefined : byKeyHash.get(hashApiKey(key));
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
