import { Counter, Registry } from 'prom-client';
import type { Limit } from '../core/limit.ts';
import type { Hit } from '../fronts/envoy/hits.ts';
import { CallError } from '../fronts/envoy/messages.ts';
import { type DescriptorRule, labelOf } from '../fronts/envoy/rules/rule.ts';
import type { ServiceListener } from '../fronts/envoy/service.ts';
import { type Logger, LogThrottle } from './log.ts';
import { Distribution } from './metrics/distribution.ts';
import type { CountedOutcome } from './metrics/limit-counts.ts';
import { Publisher, type Series } from './metrics/publisher.ts';
import { Metrics } from './metrics.ts';

const PREFIX = 'ratelimit_service_';
// Callers choose the values that detailed metrics, overrides and unknown domains are named by.
const MAX_CALLER_SERIES = 10_000;
const MAX_OVERRIDE_SERIES = 100;
const MAX_UNKNOWN_DOMAINS = 100;
const MAX_LABEL_LENGTH = 200;
const TIME_BOUNDS = [
  0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10,
];

const RULE_COUNTERS = {
  total_hits: 'Every hit on a rule',
  within_limit: 'Hits of calls that stayed within the limit',
  over_limit: 'Hits beyond the limit',
  near_limit: 'Hits near the limit, and not beyond it',
  shadow_mode: 'Hits beyond the limit that a shadow rule let through',
};

type RuleCounter = keyof typeof RULE_COUNTERS;
type RuleCounts = Record<RuleCounter, number> & {
  readonly labels: Record<string, string>;
};

/** The Prometheus metrics of envoyproxy/ratelimit, under its names, beside Weirgate's own. */
export class EnvoyMetrics implements ServiceListener {
  readonly registry = new Registry();
  readonly common: Metrics;
  inOutage = false;
  private readonly series = new Map<string, RuleCounts>();
  /** Names that differ may give the same labels, and then share a series. */
  private readonly seriesByLabels = new Map<string, RuleCounts>();
  private readonly unknownDomains = new Map<string, Counter>();
  private readonly times = new Map<string, Distribution>();
  /** For rules whose labels do not depend on the call. */
  private readonly seriesByRule = new WeakMap<DescriptorRule, RuleCounts>();
  private readonly errors = this.counter('should_rate_limit_error', 'Calls that failed', [
    'err_type',
  ]);
  private readonly loads = this.counter('config_load_success', 'Loads of the rules that succeeded');
  private readonly failedLoads = this.counter(
    'config_load_error',
    'Loads of the rules that failed',
  );
  private readonly shadowed = this.counter(
    'global_shadow_mode',
    'Refusals that SHADOW_MODE let through',
  );
  private readonly faults = new LogThrottle();
  private readonly roomFor = { detailed: MAX_CALLER_SERIES, override: MAX_OVERRIDE_SERIES };

  constructor(
    private readonly nearLimitRatio: number,
    private readonly log: Logger,
  ) {
    this.common = new Metrics({ registry: this.registry, nearLimitRatio });
    // Calls add up plain numbers, which costs them far less than prom-client's labels would.
    const publish = new Publisher(this.registry, PREFIX);
    for (const [name, help] of Object.entries(RULE_COUNTERS)) {
      publish.counter(`rate_limit_${name}`, help, () => this.countsOf(name as RuleCounter));
    }
    publish.counter('total_requests', 'Unary gRPC calls', () =>
      Array.from(this.times, ([grpc_method, { counts }]) => [
        { grpc_method },
        counts.reduce((a, b) => a + b),
      ]),
    );
    publish.histogram('response_time_seconds', 'The time to answer a unary gRPC call', () =>
      Array.from(this.times, ([grpc_method, times]) => [{ grpc_method }, times]),
    );
  }

  hit(domain: string, hit: Hit): void {
    const { rule, cost, over, before } = hit;
    const most = (rule.classic ? rule.rate.requestsPerUnit : rule.limit?.capacity) ?? 0;
    const fitting = over ? Math.min(cost, before) : cost;
    const count = most - before;
    const series = this.seriesByRule.get(rule) ?? this.seriesOf(domain, hit);
    series.total_hits += cost;
    series.near_limit += Math.max(
      0,
      count + fitting - Math.max(count, Math.floor(most * this.nearLimitRatio)),
    );
    if (!over) series.within_limit += cost;
    else series.over_limit += cost - fitting;
    if (over && rule.shadow) series.shadow_mode += cost - fitting;
  }

  decided(hits: readonly Hit[], allowed: boolean, degraded: boolean): void {
    this.common.decided({
      allowed,
      degraded,
      outcomes: hits.map((hit) => outcomeOf(hit, allowed)),
    });
  }

  unknownDomain(domain: string): void {
    const name = `rate_limit_${domain.slice(0, MAX_LABEL_LENGTH).replace(/\W/g, '_')}_domain_not_found`;
    if (!this.unknownDomains.has(name) && this.unknownDomains.size < MAX_UNKNOWN_DOMAINS) {
      this.unknownDomains.set(name, this.counter(name, 'Calls for a domain that has no rules'));
    }
    this.unknownDomains.get(name)?.inc();
  }

  shadowedRefusal(): void {
    this.shadowed.inc();
  }

  decidedWithoutRedis(): void {
    // An outage has its own two lines in the log.
    if (this.inOutage) return;
    this.faults.note('late', (count) =>
      this.log.warn(
        { count },
        "Redis was slower than the calls' deadline, so the outage policy answered",
      ),
    );
  }

  failed(error: Error): void {
    const type = error instanceof CallError ? 'service_error' : 'redis_error';
    this.errors.inc({ err_type: type });
    this.faults.note(type, (count) =>
      this.log.warn({ cause: error.message, count }, 'calls failed'),
    );
  }

  callRefused(cause: string): void {
    this.errors.inc({ err_type: 'transport_error' });
    this.faults.note('call', (count) => this.log.warn({ cause, count }, 'gRPC calls were refused'));
  }

  connectionFailed({ message: cause }: Error): void {
    this.errors.inc({ err_type: 'transport_error' });
    this.faults.note('connection', (count) =>
      this.log.warn({ cause, count }, 'gRPC connections failed'),
    );
  }

  served(method: string, seconds: number): void {
    if (!this.times.has(method)) this.times.set(method, new Distribution(TIME_BOUNDS));
    this.times.get(method)?.add(seconds);
  }

  loaded(succeeded: boolean): void {
    (succeeded ? this.loads : this.failedLoads).inc();
  }

  private *countsOf(counter: RuleCounter): Generator<Series> {
    for (const counts of this.seriesByLabels.values()) yield [counts.labels, counts[counter]];
  }

  private counter(name: string, help: string, labelNames: string[] = []): Counter {
    return new Counter({ name: PREFIX + name, help, labelNames, registers: [this.registry] });
  }

  /** Once callers have made too many series, their hits go to the one without values. */
  private seriesOf(domain: string, hit: Hit): RuleCounts {
    const { rule, nodes } = hit;
    const detailed = rule.detailedMetric || nodes.some(({ valueToMetric }) => valueToMetric);
    const kind = nodes.length === 0 ? 'override' : detailed && 'detailed';
    const parts = partsOf(hit, kind !== false);
    const known = this.series.get(`${domain}\n${parts.join('\n')}`);
    if (known && kind === false) this.seriesByRule.set(rule, known);
    if (known) return known;
    const refused = kind && this.roomFor[kind]-- <= 0;
    const [key1, key2] = refused ? partsOf(hit, false) : parts;
    const name = [domain, key1, key2].filter((part) => part !== undefined).join('\n');
    const labels = {
      domain: clean(domain),
      key1: clean(key1 ?? ''),
      ...(key2 && { key2: clean(key2) }),
    };
    const id = JSON.stringify(labels);
    const series = this.seriesByLabels.get(id) ?? {
      labels,
      total_hits: 0,
      within_limit: 0,
      over_limit: 0,
      near_limit: 0,
      shadow_mode: 0,
    };
    this.series.set(name, series);
    this.seriesByLabels.set(id, series);
    return series;
  }
}

/** A rule that is over in an admitted call has acted as a shadow, whatever made it one. */
function outcomeOf({ rule, over, remaining }: Hit, admitted: boolean): CountedOutcome {
  const own = rule.limit as Limit;
  const shadow = rule.shadow || admitted;
  const limit = over && shadow !== own.shadow ? { ...own, shadow } : own;
  return { limit, allowed: !over, remaining, delayMs: 0 };
}

/** The first two levels, which are all that Prometheus gets. */
function partsOf({ rule, entries, nodes }: Hit, withValues: boolean): string[] {
  if (nodes.length === 0 && !withValues) return ['override'];
  return entries.slice(0, 2).map((entry, i) => {
    const node = nodes[i];
    const shown =
      !node || (withValues && !node.shareThreshold && (rule.detailedMetric || node.valueToMetric));
    const { key, value } = shown ? entry : node;
    return labelOf(key, value).slice(0, MAX_LABEL_LENGTH);
  });
}

function clean(part: string): string {
  return part
    .replace(/[:|]/g, '_')
    .replace(/(\d{1,3})\.(\d{1,3})\.(\d{1,3})\.(\d{1,3})/g, '$1_$2_$3_$4');
}
