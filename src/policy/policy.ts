import type { Limit } from '../core/limit.ts';
import type { Charge } from '../core/store.ts';
import type { RedisStoreOptions } from '../stores/redis/options.ts';
import type { Trust } from './address.ts';
import type { KeyReader } from './identity.ts';
import { type Exemption, isExempt, type Match, matchesRoute, matchLimit } from './match.ts';
import type { PolicyRequest } from './request.ts';

export const HEADER_STYLES = ['x-ratelimit', 'draft-6', 'draft-11', 'draft-12'] as const;
export type HeaderStyle = (typeof HEADER_STYLES)[number];

export const PROXY_NAMES = ['nginx', 'caddy', 'traefik', 'envoy'] as const;
export type ProxyName = (typeof PROXY_NAMES)[number];

/** A limit, with the requests that it applies to and how they are keyed and priced. */
export interface Rule {
  readonly limit: Limit;
  readonly match: Match;
  readonly keyOf: KeyReader;
  readonly cost: number;
}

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

/** A policy file, checked and ready to use. */
export interface Policy {
  readonly listen: Endpoint;
  readonly tls: Certificate | undefined;
  /** The proxy that asks for decisions, in place of routes. */
  readonly forwardAuth: ProxyName | undefined;
  readonly routes: readonly Route[];
  /** Undefined for the memory store. */
  readonly store: RedisStoreOptions | undefined;
  readonly workers: number;
  readonly trustedProxies: Trust;
  readonly rules: readonly Rule[];
  readonly exempt: readonly Exemption[];
  readonly headers: readonly HeaderStyle[];
  readonly maxKeys: number;
  readonly maxWaiting: number;
  readonly drainTimeoutMs: number;
}

/** What a request must pay each limit that matches it. A path that reads two ways pays for both. */
export function chargesFor({ rules, exempt }: Policy, request: PolicyRequest): Charge[] {
  const charges: Charge[] = [];
  for (const exemption of exempt) {
    if (isExempt(exemption, request)) return charges;
  }
  for (const { limit, match, keyOf, cost } of rules) {
    const first = charges.length;
    for (const hit of matchLimit(match, request)) {
      const key = keyOf(request, hit);
      if (!charges.some((charge, i) => i >= first && charge.key === key))
        charges.push({ limit, key, cost });
    }
  }
  return charges;
}

export function upstreamFor({ routes }: Policy, request: PolicyRequest): Upstream | undefined {
  return routes.find(({ match }) => matchesRoute(match, request))?.upstream;
}
