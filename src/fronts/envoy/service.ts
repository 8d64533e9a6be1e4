// This folder is a stand-in for envoyproxy/ratelimit, the service that Envoy asks about each request.
// This file decides a call: hits.ts finds each descriptor's rule, counting.ts charges it, and
// response.ts writes the answer. grpc-methods.ts and http-endpoints.ts bring the calls in.

import { Admitter } from '../../admission/admitter.ts';
import type { Store } from '../../core/store.ts';
import type { Span, Verdict } from '../../core/tracing.ts';
import type { Turns } from '../../transport/time-slices.ts';
import { Counting } from './counting.ts';
import { setKeys } from './hit-keys.ts';
import { type Hit, type Hits, hitsOf } from './hits.ts';
import {
  CallError,
  MAX_DESCRIPTORS,
  OK,
  OVER_LIMIT,
  type RateLimitRequest,
  type RateLimitResponse,
  UNITS,
} from './messages.ts';
import { QuotaGroups } from './quota-groups.ts';
import { headersOf, metadataOf, statusOf } from './response.ts';
import type { Limits } from './rules/limits.ts';
import { type Level, labelOf, type Rules } from './rules/rule.ts';

export interface ServiceOptions {
  readonly shadowMode: boolean;
  readonly quotaMode: boolean;
  readonly stopWhenOver: boolean;
  readonly dynamicMetadata: boolean;
  /** The names of the limit, remaining and reset headers, if they are wanted. */
  readonly headers: readonly string[] | undefined;
  /** The same, for the request that goes upstream. */
  readonly requestHeaders: readonly string[] | undefined;
}

export interface ServiceListener {
  hit(domain: string, hit: Hit): void;
  /** Once for a call that charged any limit. `allowed` is what its caller is told. */
  decided(hits: readonly Hit[], allowed: boolean, degraded: boolean): void;
  unknownDomain(domain: string): void;
  shadowedRefusal(): void;
  decidedWithoutRedis(): void;
  failed(error: Error): void;
  /** A gRPC call has been answered. */
  served(method: string, seconds: number): void;
}

const isCharged = (hit: Hit | undefined): hit is Hit =>
  hit?.rule.limit !== undefined && !hit.isRefund;

const isOver = (hit: Hit | undefined): boolean => hit?.over === true && !hit.rule.shadow;

/** Envoy's rate limit service, apart from any transport. */
export class RateLimitService {
  /** Undefined until some have loaded. */
  rules: Rules | undefined = undefined;
  private readonly admitter: Admitter;
  private readonly isEnforced = (hit: Hit): boolean => !hit.rule.shadow && !this.isInQuota(hit);

  constructor(
    store: Store,
    private readonly limits: Limits,
    private readonly options: ServiceOptions,
    readonly listener: ServiceListener,
  ) {
    this.admitter = new Admitter(store, { failed: (error) => listener.failed(error as Error) });
  }

  /** Past `deadline`, on `performance.now()`, the store's outage policy answers. */
  async shouldRateLimit(
    request: RateLimitRequest,
    turns: Turns,
    span: Span | undefined,
    deadline?: number,
  ): Promise<RateLimitResponse> {
    try {
      const found = this.hitsOf(request, turns);
      const hits = found instanceof Promise ? await found : found;
      const keying = setKeys(hits, turns);
      if (keying) await keying;
      const counting = new Counting(hits, this.admitter, deadline);
      await (this.options.stopWhenOver
        ? counting.chargeUnlessOver(this.isEnforced)
        : counting.charge());
      if (counting.degraded) this.listener.decidedWithoutRedis();
      const quota = this.quotaOf(request, hits);
      const refused = quota?.allSpent || hits.some((hit) => isOver(hit) && !this.isInQuota(hit));
      if (refused) counting.undoJoint();
      const charged = hits.filter(isCharged);
      for (const hit of charged) this.listener.hit(request.domain, hit);
      if (charged.length > 0)
        this.listener.decided(charged, !refused || this.options.shadowMode, counting.degraded);
      if (span?.isSampled) span.decided(this.verdictOf(request, hits, refused, counting.degraded));
      return this.respond(request, hits, refused, quota);
    } catch (error) {
      this.listener.failed(error as Error);
      throw error;
    }
  }

  /** One line for each rule. */
  describeRules(): string {
    const describe = (path: string, { nodes }: Level): string[] =>
      nodes.flatMap(({ key, value, rule, children }) => {
        const own = `${path}.${labelOf(key, value)}`;
        const rate = `unit=${UNITS[rule?.rate.unit ?? 0]} requests_per_unit=${rule?.rate.requestsPerUnit}`;
        const line = `${own}: ${rate}, shadow_mode: ${rule?.shadow}, quota_mode: ${rule?.quota}\n`;
        return [...(rule ? [line] : []), ...describe(own, children)];
      });
    return [...(this.rules ?? [])].flatMap(([domain, level]) => describe(domain, level)).join('');
  }

  private hitsOf(request: RateLimitRequest, turns: Turns): Hits | Promise<Hits> {
    const { domain, descriptors } = request;
    if (domain === '') throw new CallError('rate limit domain must not be empty');
    if (descriptors.length === 0)
      throw new CallError('rate limit descriptor list must not be empty');
    if (this.rules === undefined) throw new CallError('no rate limit configuration loaded');
    if (descriptors.length > MAX_DESCRIPTORS)
      throw new CallError(`rate limit descriptor list must not pass ${MAX_DESCRIPTORS}`);
    const top = this.rules.get(domain);
    if (top) return hitsOf(request, top, this.limits, turns);
    this.listener.unknownDomain(domain);
    return descriptors.map(() => undefined);
  }

  private isInQuota(hit: Hit | undefined): boolean {
    if (hit === undefined) return this.options.quotaMode;
    return hit.rule.limit !== undefined && (this.options.quotaMode || hit.rule.quota);
  }

  /** Undefined for a call with no quota descriptor. */
  private quotaOf({ descriptors }: RateLimitRequest, hits: Hits): QuotaGroups | undefined {
    if (!hits.some((hit) => this.isInQuota(hit))) return undefined;
    return new QuotaGroups(
      descriptors,
      hits.map((hit) => this.isInQuota(hit)),
      hits.map(isOver),
    );
  }

  /** A rule without a name is known by its keys, as a descriptor's values may be secrets. */
  private verdictOf(
    { domain }: RateLimitRequest,
    hits: Hits,
    refused: boolean,
    degraded: boolean,
  ): Verdict {
    if (!refused || this.options.shadowMode) return { domain, allowed: true, degraded };
    const over = hits.find((hit) => isOver(hit) && !this.isInQuota(hit)) ?? hits.find(isOver);
    const limitedBy = over?.rule.name || over?.entries.map(({ key }) => key).join('.');
    return { domain, allowed: false, cause: 'rate-limited', limitedBy, degraded };
  }

  private respond(
    request: RateLimitRequest,
    hits: Hits,
    refused: boolean,
    quota: QuotaGroups | undefined,
  ): RateLimitResponse {
    const { shadowMode, headers, requestHeaders, dynamicMetadata } = this.options;
    if (refused && shadowMode) this.listener.shadowedRefusal();
    const statuses = hits.map(statusOf);
    const response: RateLimitResponse = {
      overallCode: refused && !shadowMode ? OVER_LIMIT : OK,
      statuses,
    };
    if (headers || requestHeaders) {
      const inQuota = hits.map((hit) => this.isInQuota(hit));
      response.responseHeadersToAdd = headers && headersOf(statuses, inQuota, headers);
      response.requestHeadersToAdd = requestHeaders && headersOf(statuses, inQuota, requestHeaders);
    }
    if (dynamicMetadata) response.dynamicMetadata = metadataOf(request, hits, statuses, quota);
    return response;
  }
}
