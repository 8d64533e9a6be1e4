// The metrics that Prometheus scrapes. Requests only add to plain numbers, here and in metrics/,
// and metrics/publisher.ts turns those into samples at each scrape.

import { Registry } from 'prom-client';
import { isPrepaid, type Limit } from '../core/limit.ts';
import type { CutCause, FaultCode, Observer, TokenBasis } from '../core/observer.ts';
import type { QueueView, WaitResult } from '../core/queue-events.ts';
import type { Account, Charge, Store } from '../core/store.ts';
import { logOutput } from './log-output.ts';
import { type CountedDecision, LimitMetrics } from './metrics/limit-metrics.ts';
import { Publisher } from './metrics/publisher.ts';
import { QueueMetrics } from './metrics/queue-metrics.ts';
import { StoreMetrics } from './metrics/store-metrics.ts';
import { UpstreamMetrics } from './metrics/upstream-metrics.ts';
import type { NamedQueueState } from './queue-states.ts';

interface Options {
  registry?: Registry | undefined;
  nearLimitRatio?: number | undefined;
}

export interface LimitInUse {
  readonly limit: Limit;
  /** Whether all its requests share the key `global`. */
  readonly global: boolean;
}

const FAULTS = [
  ['forwardedFor', 'ignored_forwarded_for_total', 'Requests with an untrusted X-Forwarded-For'],
  ['claims', 'unusable_claims_total', 'Claims that name no one tenant or plan'],
  ['jwks', 'jwks_failures_total', 'Tokens left unverified for want of the JWKS'],
  ['internal', 'internal_errors_total', 'Errors that nothing expected'],
] as const;

/** The `weirgate_` metrics. No label takes its value from a caller, but the few heavy keys of a fair queue. */
export class Metrics implements Observer {
  readonly registry: Registry;
  private readonly limits: LimitMetrics;
  private readonly stores: StoreMetrics;
  private readonly upstreams: UpstreamMetrics;
  private readonly queues: QueueMetrics;
  private readonly unnamedClients = new Map<string, number>();
  private readonly rejections = new Map<FaultCode, number>();
  private readonly badTokens = new Map<string, number>();
  private readonly cuts = {
    idle_at_limit: 0,
    busy_at_limit: 0,
    over_buffered: 0,
    unread_response: 0,
    silent_upload: 0,
  };
  private readonly faults = { forwardedFor: 0, claims: 0, jwks: 0, internal: 0 };
  private readonly reloads = { succeeded: 0, failed: 0, lastSucceeded: true };

  constructor({ registry = new Registry(), nearLimitRatio = 0.8 }: Options = {}) {
    const publish = new Publisher(registry);
    const { rejections, badTokens, faults, reloads } = this;
    this.registry = registry;
    this.limits = new LimitMetrics(publish, nearLimitRatio);
    this.stores = new StoreMetrics(publish, this.limits);
    this.queues = new QueueMetrics(publish);
    this.upstreams = new UpstreamMetrics(publish);
    publish.counter('rejections_total', 'Requests turned away, but not by a limit', () =>
      [...rejections].map(([code, count]) => [{ code }, count]),
    );
    publish.counter('invalid_tokens_total', 'Tokens that failed a check', () =>
      [...badTokens].map(([reason, count]) => [{ reason }, count]),
    );
    publish.counter('unnamed_clients_total', 'Requests whose trusted proxy named no client', () =>
      [...this.unnamedClients].map(([header, count]) => [{ header }, count]),
    );
    publish.counter('connections_cut_total', "Callers' connections that were closed", () =>
      Object.entries(this.cuts).map(([cause, count]) => [{ cause }, count]),
    );
    const dropped = 'Log lines that standard output would not take';
    publish.counter('log_lines_dropped_total', dropped, () => logOutput.dropped);
    for (const [field, name, help] of FAULTS) publish.counter(name, help, () => faults[field]);
    publish.counter('reloads_total', 'Reloads of the policy', () => [
      [{ outcome: 'succeeded' }, reloads.succeeded],
      [{ outcome: 'failed' }, reloads.failed],
    ]);
    publish.gauge('last_reload_successful', '0 if the last reload failed', 'min', () =>
      Number(reloads.lastSucceeded),
    );
  }

  watch(store: Store): () => void {
    return this.stores.watch(store);
  }

  /** Starts the series of these limits at 0, and drops those of all others. */
  useLimits(limits: readonly LimitInUse[]): void {
    this.limits.use(limits.map(({ limit }) => limit));
    this.stores.globalLimits = limits.filter(({ global }) => global).map(({ limit }) => limit);
  }

  /** Drops the series of all other upstream servers. */
  useUpstreams(origins: readonly string[]): void {
    this.upstreams.keepOnly(origins);
  }

  reloaded(succeeded: boolean): void {
    this.reloads[succeeded ? 'succeeded' : 'failed']++;
    this.reloads.lastSucceeded = succeeded;
  }

  decided(decision: CountedDecision): void {
    this.limits.decided(decision);
  }

  rejected(code: FaultCode, decision?: CountedDecision): void {
    if (decision) this.limits.charged(decision);
    this.rejections.set(code, (this.rejections.get(code) ?? 0) + 1);
  }

  banned({ limit }: Account, ms: number): void {
    const counts = this.limits.countsOf(limit);
    if (ms > 0) counts.bans = (counts.bans ?? 0) + 1;
  }

  paidBeyond(quota: Limit, { limit, cost }: Charge): void {
    const [counts, source] = [
      this.limits.countsOf(quota),
      isPrepaid(limit) ? 'credits' : 'overage',
    ] as const;
    counts[source] = (counts[source] ?? 0) + cost;
  }

  metered(limit: Limit, tokens: number, basis: TokenBasis): void {
    const counts = this.limits.countsOf(limit);
    counts.tokens ??= { reported: 0, estimated: 0, reserved: 0 };
    counts.tokens[basis] += tokens;
  }

  ignoredForwardedFor(): void {
    this.faults.forwardedFor++;
  }

  queueOpened(queue: QueueView): void {
    this.queues.opened(queue);
  }

  queued(queue: QueueView, result: WaitResult, waitedMs: number): void {
    this.queues.queued(queue, result, waitedMs);
    if (queue.shadow && result !== 'seated' && result !== 'left')
      this.limits.shadowTurnedAway(queue.name);
  }

  /** One for each fair queue and upstream that has had a request. */
  queueStates(): NamedQueueState[] {
    return this.queues.states();
  }

  unnamedClient(_: string, header: string): void {
    this.unnamedClients.set(header, (this.unnamedClients.get(header) ?? 0) + 1);
  }

  unusableClaim(): void {
    this.faults.claims++;
  }

  upstreamAnswered(origin: string, status: number, elapsedMs: number): void {
    this.upstreams.answered(origin, status, elapsedMs);
  }

  upstreamFailed(origin: string, error: Error): void {
    this.upstreams.failed(origin, error);
  }

  upstreamRetried(origin: string): void {
    this.upstreams.countsOf(origin).retries++;
  }

  upstreamChanged(origin: string, error: Error | undefined): void {
    this.upstreams.countsOf(origin).isUp = error === undefined;
  }

  connectionCut(cause: CutCause): void {
    this.cuts[cause]++;
  }

  unreadableCost(limit: Limit): void {
    this.limits.countsOf(limit).unreadableCosts++;
  }

  badToken(fault: string): void {
    this.badTokens.set(fault, (this.badTokens.get(fault) ?? 0) + 1);
  }

  keysUnavailable(): void {
    this.faults.jwks++;
  }

  failed(): void {
    this.faults.internal++;
  }
}
