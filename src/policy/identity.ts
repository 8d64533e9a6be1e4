import { sha256Hex } from '#sha256';
import type { Observer } from '../core/observer.ts';
import { bytesOf } from '../core/text.ts';
import type { Claims, Directory, Identity, Tokens } from './directory.ts';
import { type KeyPlace, presentedAt } from './key-places.ts';
import {
  AMBIGUOUS,
  BURIED,
  isTokenShaped,
  NOTHING,
  type Presented,
  presentedIn,
  resemblesToken,
} from './presented.ts';
import type { PolicyRequest } from './request.ts';

/** Undefined for a caller who has no valid key or token. */
export type Identified = Identity | undefined;

export type Unclear = typeof AMBIGUOUS | typeof BURIED;

/** Who a policy knows. */
export interface Callers {
  readonly directory: Directory | undefined;
  readonly tokens: Tokens | undefined;
  readonly apiKeyIn: readonly KeyPlace[];
}

/** In hex. A header's text has one character for each byte. */
export function hashApiKey(key: string | Uint8Array): string {
  return sha256Hex(typeof key === 'string' ? bytesOf(key) : key);
}

/** Answers at once, unless a token is new. Rejects only if the keys to verify it cannot be had. */
export function identify(
  callers: Callers,
  request: PolicyRequest,
  observer: Observer,
): Identified | Unclear | Promise<Identified> {
  const { tokens } = callers;
  const directory = callers.directory?.hasKeys ? callers.directory : undefined;
  if (directory === undefined && tokens === undefined) return undefined;
  const authorization = tokens ? presentedIn(request, 'authorization') : NOTHING;
  if (authorization === AMBIGUOUS) return AMBIGUOUS;
  const consumer =
    directory &&
    holderOf(
      callers.apiKeyIn.map((place) => presentedAt(request, place)),
      directory,
    );
  if (typeof consumer === 'symbol') return consumer;
  const token = tokens && tokenIn(authorization);
  if (token === AMBIGUOUS) return AMBIGUOUS;
  const claims = token === undefined ? undefined : tokens?.verify(token, observer);
  return claims instanceof Promise
    ? claims.then(
        (verified) => withClaims(callers, consumer, verified),
        (error) => consumer ?? Promise.reject(error),
      )
    : withClaims(callers, consumer, claims);
}

/** Adds what a front vouches for. What the policy says of a consumer or a tenant outranks that. */
export function withVouched(
  { directory }: Callers,
  holder: Identified,
  vouched: Identity,
): Identity {
  const consumer = holder?.consumer ?? vouched.consumer;
  const known = holder ?? directory?.consumer(consumer ?? '');
  const tenant = known?.tenant ?? vouched.tenant;
  const plan = known?.plan ?? directory?.planOf(tenant) ?? vouched.plan;
  const own = known?.own ?? directory?.ownOf?.(tenant, plan);
  return { consumer, tenant, plan, claims: vouched.claims, own };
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
  places: readonly (Presented | typeof AMBIGUOUS)[],
  directory: Directory,
): Identified | Unclear {
  if (places.includes(AMBIGUOUS)) return AMBIGUOUS;
  let holder: Identified;
  for (const { offered, buried } of places as Presented[]) {
    for (const key of offered) {
      const found = directory.holderOf(hashApiKey(key));
      if (found && holder && found.consumer !== holder.consumer) return AMBIGUOUS;
      holder ??= found;
    }
    if (buried.some((key) => directory.holderOf(hashApiKey(key)))) return BURIED;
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

function withClaims(callers: Callers, holder: Identified, claims: Claims | undefined): Identified {
  if (claims === undefined) return holder;
  if (holder?.tenant !== undefined) return { ...holder, claims };
  const tenant = claimOf(claims, callers.tokens?.tenantClaim);
  const plan = claimOf(claims, callers.tokens?.planClaim)?.toLowerCase();
  return withVouched(callers, holder, { tenant, plan, claims });
}
