import { hasSlots } from '../core/limit.ts';
import type { Charge } from '../core/store.ts';
import type { RedisStoreOptions } from '../stores/redis/options.ts';
import type { Trust } from './address.ts';
import type { Directory } from './credentials.ts';
import { keysToCharge } from './key-count.ts';
import {
  type Match,
  matchesRoute,
  matchesStrictly,
  matchLimit,
  type StrictMatch,
} from './match.ts';
import type { PolicyRequest } from './request.ts';
import { allowanceOf, type Rule, UNLIMITED } from './rule.ts';
import type { ChargeOnTerms } from './terms.ts';

export const HEADER_STYLES = ['x-ratelimit', 'draft-6', 'draft-11', 'draft-12'] as const;
export type HeaderStyle = (typeof HEADER_STYLES)[number];

export const PROXY_NAMES = ['nginx', 'ingress-nginx', 'caddy', 'traefik', 'envoy'] as const;
export type ProxyName = (typeof PROXY_NAMES)[number];

export interface Endpoint {
  /** Undefined for every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

export interface Upstream {
  readonly url: URL;
  /** How long it may take to connect, and then to begin its answer. */
  readonly timeoutMs: number;
  readonly preserveHost: boolean;
  /** PEM certificates to trust in place of the usual ones. */
  readonly ca: string | undefined;
}

export interface Route {
  readonly match: Match;
  readonly upstream: Upstream;
}

/** A PEM certificate chain and its key. */
export interface Certificate {
  readonly cert: string;
  readonly key: string;
}

export interface Cors {
  /** As a browser writes them, or `*`. */
  readonly origins: readonly string[];
  readonly credentials: boolean;
}

export interface Admin {
  readonly listen: Endpoint;
  readonly token: string | undefined;
}

/** A policy file, checked and ready to use. */
export interface Policy {
  readonly listen: Endpoint;
  readonly tls: Certificate | undefined;
  /** The proxy that asks for decisions, in place of routes. */
  readonly forwardAuth: ProxyName | undefined;
  readonly routes: readonly Route[];
  /** Undefined for the memory store. */
  readonly store: RedisStoreOptions | undefined;
  /** The state folder as it is written, which may be `none`. */
  readonly state: string | undefined;
  readonly workers: number;
  readonly trustedProxies: Trust;
  readonly rules: readonly Rule[];
  readonly directory: Directory;
  readonly admin: Admin | undefined;
  readonly exempt: readonly StrictMatch[];
  /** Requests that need no key, and keep their limits. */
  readonly public: readonly StrictMatch[];
  readonly headers: readonly HeaderStyle[];
  readonly cors: Cors | undefined;
  readonly maxKeys: number;
  readonly maxWaiting: number;
  readonly drainTimeoutMs: number;
}

export function exemptionFor({ exempt }: Policy, request: PolicyRequest): StrictMatch | undefined {
  return exempt.find((match) => matchesStrictly(match, request));
}

export function publicEntryFor(policy: Policy, request: PolicyRequest): StrictMatch | undefined {
  return policy.public.find((match) => matchesStrictly(match, request));
}

/** Whether a request that is not exempt is turned away for want of a valid key or token. */
export function lacksCredential(policy: Policy, request: PolicyRequest): boolean {
  return (
    request.identity === undefined &&
    policy.directory.refusesUnknown &&
    publicEntryFor(policy, request) === undefined
  );
}

/** What a request that is not exempt must pay each limit. One that reads two ways pays for both. */
export function chargesFor(
  { rules }: Pick<Policy, 'rules'>,
  request: PolicyRequest,
): ChargeOnTerms[] {
  const charges: ChargeOnTerms[] = [];
  for (const rule of rules) {
    const { match, keysOf, cost, terms } = rule;
    const limit = allowanceOf(rule, request.identity);
    if (limit === UNLIMITED) continue;
    const hits = matchLimit(match, request);
    if (hits.length === 0) continue;
    for (const key of keysToCharge(limit, keysOf(request, hits))) {
      charges.push({ limit, key, cost, terms });
    }
  }
  return charges;
}

/** The limits that slow the guessing of keys. A stranger must not spend any that others share. */
export function addressRules({ rules }: Pick<Policy, 'rules'>): Rule[] {
  return rules.filter(({ by, limit }) => !hasSlots(limit) && by.some(({ kind }) => kind === 'ip'));
}

/** What a request pays that is turned away for its credentials. Nothing refunds it. */
export function chargesForGuess(policy: Policy, request: PolicyRequest): Charge[] {
  const charges = chargesFor({ rules: addressRules(policy) }, request);
  return charges.map(({ limit, key, cost }) => ({ limit, key, cost }));
}

export function upstreamFor({ routes }: Policy, request: PolicyRequest): Upstream | undefined {
  return routes.find(({ match }) => matchesRoute(match, request))?.upstream;
}
