import { sha256Hex } from '#sha256';
import type { Observer } from '../core/observer.ts';
import { bytesOf } from '../core/text.ts';
import type { Claims, Directory, Identity, Tokens } from './directory.ts';
import { type KeyPlace, presentedAt } from './key-places.ts';
import { holdsExactly, type Wanted } from './patterns.ts';
import {
  AMBIGUOUS,
  BURIED,
  isFollowed,
  isRespelt,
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
  /** The plans that its limits, matches and consumers name. Plain names are in lower case. */
  readonly namedPlans: readonly Wanted[];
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
): Identified | Unclear | Promise<Identified | Unclear> {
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
  if (typeof consumer === 'symbol' || consumer?.isPaused) return consumer;
  const token = tokens && tokenIn(authorization);
  if (token === AMBIGUOUS) return AMBIGUOUS;
  if (token === undefined) return consumer;
  const conclude = (claims: Claims | undefined): Identified | Unclear => {
    if (claims) return withClaims(callers, consumer, claims, observer);
    if (authorization.buried.some(resemblesToken)) return AMBIGUOUS;
    return resemblesToken(token) && isFollowed(token, request) ? AMBIGUOUS : consumer;
  };
  const claims = tokens?.verify(token, observer);
  return claims instanceof Promise
    ? claims.then(conclude, (error) => consumer ?? Promise.reject(error))
    : conclude(claims);
}

/** Whether the API key that a request was admitted with is paused, or no longer belongs to its consumer. */
export function isRevoked(
  { apiKeyIn }: Callers,
  request: PolicyRequest,
  directory: Directory,
): boolean {
  const consumer = request.identity?.consumer;
  if (consumer === undefined || directory.isIncomplete) return false;
  const holder = holderOf(
    apiKeyIn.map((place) => presentedAt(request, place)),
    directory,
  );
  return typeof holder !== 'object' || holder.consumer !== consumer || holder.isPaused === true;
}

/** Adds what a front vouches for. What the policy says of a consumer or a tenant outranks that. */
export function withVouched(
  { directory }: Callers,
  holder: Identified,
  vouched: Identity,
): Identity {
  const consumer = holder?.consumer ?? vouched.consumer;
  // A token names no consumer, so the one that is vouched for may still be listed.
  const known =
    holder?.consumer === undefined ? (directory?.consumer(consumer ?? '') ?? holder) : holder;
  const tenant = known?.tenant ?? holder?.tenant ?? vouched.tenant;
  const plan = known?.plan ?? directory?.planOf(tenant) ?? vouched.plan;
  const terms = directory?.termsOf?.(tenant, plan);
  const [own, cycle] = [
    known?.own ?? terms?.own,
    tenant === undefined ? known?.cycle : terms?.cycle,
  ];
  return { consumer, tenant, plan, claims: vouched.claims ?? holder?.claims, own, cycle };
}

/** A claim that is text or a number, or a list of only one such. */
export function claimOf(claims: Claims | undefined, name: string | undefined): string | undefined {
  const entries = entriesOf(claims, name);
  return entries.length === 1 ? textOf(entries[0]) : undefined;
}

/** `a.b` is a claim of that name, or else `b` within `a`. */
function entriesOf(claims: Claims | undefined, name: string | undefined): unknown[] {
  if (claims === undefined || name === undefined) return [];
  const value = Object.hasOwn(claims, name)
    ? claims[name]
    : name.split('.').reduce((outer: unknown, step) => (outer as Claims | null)?.[step], claims);
  if (value === undefined || value === null || value === '') return [];
  return Array.isArray(value) ? value : [value];
}

const textOf = (value: unknown): string | undefined =>
  (typeof value === 'string' && value !== '') || typeof value === 'number' ? `${value}` : undefined;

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

/** Gives only what has a token's shape, and so no opaque key. */
function tokenIn({ offered, buried }: Presented): string | undefined | typeof AMBIGUOUS {
  const isAlone = offered.length === 1 && isTokenShaped(offered[0] as string);
  // A valid token may have the scheme's name in it by chance, so a lone one is verified first.
  if (!isAlone && buried.some(resemblesToken)) return AMBIGUOUS;
  const [token, second] = isAlone ? offered : offered.filter(resemblesToken);
  if (token === undefined) return undefined;
  // Lenient decoders skip padding, stray characters and spare bits in a signature.
  const isClear = second === undefined && (isAlone || isTokenShaped(token)) && !isRespelt(token);
  return isClear ? token : AMBIGUOUS;
}

function withClaims(
  callers: Callers,
  holder: Identified,
  claims: Claims,
  observer: Observer,
): Identified {
  if (holder?.tenant !== undefined) return { ...holder, claims };
  const { tenantClaim, planClaim } = callers.tokens as Tokens;
  const tenant = claimOf(claims, tenantClaim);
  if (tenant === undefined && entriesOf(claims, tenantClaim).length > 0)
    observer.unusableClaim?.(tenantClaim as string);
  const plans = entriesOf(claims, planClaim).map((entry) => textOf(entry)?.toLowerCase());
  if (plans.includes(undefined)) observer.unusableClaim?.(planClaim as string);
  // A list, such as Entra's roles, also has entries that are not plans.
  const plan =
    plans.length > 1
      ? plans.find((each) => each && holdsExactly(each, callers.namedPlans))
      : plans[0];
  return withVouched(callers, holder, { tenant, plan, claims });
}
