import type { Limit } from '../../core/limit.ts';
import { fromMillionths } from '../../core/money.ts';
import { AMOUNTS, type CountedOutcome, fillOf, LimitCounts, usedShareOf } from './limit-counts.ts';
import type { Publisher, Series } from './publisher.ts';

/** As much of a decision as is counted. */
export interface CountedDecision {
  readonly allowed: boolean;
  readonly degraded: boolean;
  readonly outcomes: readonly CountedOutcome[];
}

const COUNTERS = [
  ['nearLimit', 'near_limit_total', 'Admitted requests that left their key near the limit'],
  ['leased', 'leased_tokens_total', 'Tokens that Redis granted in leases'],
  ['wasted', 'wasted_tokens_total', 'Leased tokens that were neither spent nor handed back'],
  ['overshot', 'overshot_tokens_total', 'Tokens that a periodic limit admitted beyond its balance'],
  ['evicted', 'keys_evicted_total', 'Keys dropped from memory to make room for new ones'],
  ['overflowed', 'key_overflows_total', 'Look-ups of a new key that found no room in memory'],
  ['unreadableCosts', 'unreadable_costs_total', 'Responses whose settled cost was no number'],
  ['overage', 'overage_tokens_total', 'Tokens charged beyond a count, before any refund'],
  ['credits', 'credits_spent_total', 'Credits spent, before any refund'],
  ['bans', 'bans_total', 'Bans that keys earned on this node'],
  ['conflicts', 'limit_conflicts_total', 'Checks that found another definition of the limit'],
] as const;

/** Decisions, and everything else that is counted for each limit. */
export class LimitMetrics {
  private readonly byName = new Map<string, LimitCounts>();
  /** Requests that were in flight at the last reload must not bring these back. */
  private dropped = new Map<string, LimitCounts>();
  private allowed = 0;
  private refused = 0;
  private degraded = 0;

  constructor(
    publish: Publisher,
    private readonly nearLimitRatio: number,
  ) {
    publish.counter('requests_total', 'Requests that limits decided on', () => [
      [{ outcome: 'allowed' }, this.allowed],
      [{ outcome: 'refused' }, this.refused],
    ]);
    publish.counter('decisions_total', 'What each limit said', () =>
      this.seriesBy('outcome', ({ allowed, refused, shadowRefused }) => ({
        allowed,
        refused,
        shadow_refused: shadowRefused,
      })),
    );
    publish.counter(
      'degraded_decisions_total',
      'Requests decided without Redis',
      () => this.degraded,
    );
    publish.histogram('bucket_fill_ratio', 'Remaining tokens over capacity, after a decision', () =>
      this.series(({ fill }) => fill),
    );
    publish.histogram('queue_wait_seconds', 'The wait that a queued request was given', () =>
      this.series(({ waits }) => waits),
    );
    publish.counter('tokens_total', 'Tokens of calls to language models', () =>
      this.seriesBy('basis', ({ tokens, currency }) => (!currency && tokens) || {}),
    );
    publish.counter('money_total', 'Money charged for calls to language models', () =>
      this.inMoney(this.seriesBy('basis', ({ tokens, currency }) => (currency && tokens) || {})),
    );
    for (const [field, name, help] of COUNTERS) {
      const isAmount = AMOUNTS.some((amount) => amount === field);
      publish.counter(name, help, () => {
        const series = this.series((counts) => counts[field]);
        return isAmount ? this.inMoney(series) : series;
      });
    }
  }

  decided(decision: CountedDecision): void {
    if (decision.allowed) this.allowed++;
    else this.refused++;
    this.charged(decision);
  }

  charged({ allowed: admitted, degraded, outcomes }: CountedDecision): void {
    if (degraded) this.degraded++;
    for (let i = 0; i < outcomes.length; i++) {
      const outcome = outcomes[i] as CountedOutcome;
      const { limit } = outcome;
      const counts = this.countsOf(limit);
      if (limit.fairQueue) {
        // A shadow queue's refusals are counted by `shadowTurnedAway`.
        if (outcome.allowed) counts.allowed += Number(admitted);
        else if (!limit.shadow) counts.refused++;
        continue;
      }
      // Without Redis, `remaining` is this node's share at best, and says little of the bucket.
      if (!degraded) counts.fill.add(fillOf(outcome.remaining, limit));
      if (!outcome.allowed) {
        if (limit.shadow) counts.shadowRefused++;
        else counts.refused++;
      } else if (admitted) {
        counts.allowed++;
        if (!degraded && usedShareOf(outcome) > this.nearLimitRatio) counts.nearLimit++;
        if (outcome.delayMs > 0 && !limit.shadow) counts.queued(outcome.delayMs);
      }
    }
  }

  /** A shadow queue may turn a request away long after its decision, since the request never really waits. */
  shadowTurnedAway(name: string): void {
    const counts = this.byName.get(name);
    if (counts) counts.shadowRefused++;
  }

  countsOf(limit: Limit): LimitCounts {
    return this.byName.get(limit.name) ?? this.dropped.get(limit.name) ?? this.start(limit);
  }

  use(limits: readonly Limit[]): void {
    const names = new Set(limits.map(({ name }) => name));
    this.dropped = new Map([...this.byName].filter(([name]) => !names.has(name)));
    for (const name of this.dropped.keys()) this.byName.delete(name);
    for (const limit of limits) this.countsOf(limit).expect(limit);
  }

  /** One for each limit that has balances and a value. */
  *series<Value>(
    read: (counts: LimitCounts, name: string) => Value | undefined,
  ): Generator<Series<Value>> {
    for (const [limit, counts] of this.byName) {
      const value = counts.hasBalances ? read(counts, limit) : undefined;
      if (value !== undefined) yield [{ limit }, value];
    }
  }

  /** One for each limit and each value of a second label. */
  private *seriesBy(
    label: string,
    read: (counts: LimitCounts) => Record<string, number>,
  ): Generator<Series> {
    for (const [limit, counts] of this.byName) {
      for (const [name, count] of Object.entries(read(counts)))
        yield [{ limit, [label]: name }, count];
    }
  }

  /** Gives those of limits in money in units of their currency, which becomes a label. */
  private *inMoney(all: Iterable<Series>): Generator<Series> {
    for (const [labels, count] of all) {
      const currency = this.byName.get(`${labels.limit}`)?.currency;
      yield currency ? [{ ...labels, currency }, fromMillionths(count)] : [labels, count];
    }
  }

  private start(limit: Limit): LimitCounts {
    const counts = new LimitCounts();
    counts.expect(limit);
    this.byName.set(limit.name, counts);
    return counts;
  }
}
