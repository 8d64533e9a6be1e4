import type { Admission } from '../../admission/admission.ts';
import type { Admitter } from '../../admission/admitter.ts';
import { toMicroseconds } from '../../core/clock.ts';
import type { Decision, Outcome } from '../../core/decision.ts';
import type { Limit } from '../../core/limit.ts';
import type { Charge } from '../../core/store.ts';
import { AccountMap } from '../../stores/account-map.ts';
import type { Hit } from './hits.ts';

const FEW_HITS = 8;

/** The hits of one call on one counter, as one charge. */
interface Counter extends Charge {
  limit: Limit;
  cost: number;
  readonly hits: Hit[];
}

/** Charges the hits of one call, and fills in what came of each. */
export class Counting {
  /** Whether any hit was decided without Redis. */
  degraded = false;
  /** Each is charged whatever the others say. */
  private readonly independent: Counter[] = [];
  /** These are charged all or nothing. */
  private readonly joint: Counter[] = [];
  private readonly refunds: Counter[] = [];
  private admission: Admission | undefined = undefined;

  constructor(
    hits: readonly (Hit | undefined)[],
    private readonly admitter: Admitter,
    private readonly deadline: number | undefined,
  ) {
    // Most calls have too few descriptors for a map to pay.
    const index = hits.length > FEW_HITS ? new AccountMap<Counter>() : undefined;
    for (const hit of hits) {
      if (hit?.rule.limit === undefined) continue;
      const { limit } = hit.rule;
      const counter = { limit, key: hit.key, cost: hit.cost, hits: [hit] };
      const known = hit.isRefund ? undefined : index ? index.get(counter) : this.find(counter);
      if (known?.limit.countsRefused === limit.countsRefused) {
        known.cost += hit.cost;
        known.hits.push(hit);
        // Charge under the largest limit, so that `remaining` reveals the count for the smaller ones too.
        if (limit.capacity > known.limit.capacity) known.limit = limit;
      } else if (hit.isRefund) {
        this.refunds.push(counter);
      } else {
        index?.set(counter, counter);
        (limit.countsRefused ? this.independent : this.joint).push(counter);
      }
    }
  }

  async charge(): Promise<void> {
    const { admitter, deadline, independent } = this;
    const steps: unknown[] = this.refunds.map((counter) => this.refund(counter));
    if (this.joint.length > 0) steps.push(this.chargeJoint());
    const first = steps.length;
    for (const counter of independent) steps.push(admitter.decide([counter], { deadline }));
    const answers = await Promise.all(steps);
    for (let i = 0; i < independent.length; i++)
      this.read([independent[i] as Counter], answers[first + i] as Decision);
  }

  /** Peeks first. If an enforced rule would go over, only those that would are charged. */
  async chargeUnlessOver(isEnforced: (hit: Hit) => boolean): Promise<void> {
    await Promise.all(this.independent.map((counter) => this.peek(counter)));
    if (this.independent.some(({ hits }) => hits.some((hit) => hit.over && isEnforced(hit)))) {
      for (const counter of this.independent.splice(0)) {
        if (counter.hits.some(({ over }) => over)) this.independent.push(counter);
        else restoreRemaining(counter);
      }
    }
    await this.charge();
  }

  /** Refunds the joint rules, when another rule has refused the request. */
  undoJoint(): void {
    if (!this.admission?.allowed) return;
    for (const counter of this.joint) restoreRemaining(counter);
    this.admission.cancel();
  }

  private async chargeJoint(): Promise<void> {
    this.admission = await this.admitter.admit(this.joint, { deadline: this.deadline });
    this.read(this.joint, this.admission.decision as Decision);
  }

  private refund(counter: Counter): Promise<void> {
    const adjusted = this.admitter.store.adjust([{ ...counter, cost: -counter.cost }]);
    // If the refund fails, the peek below fails in the same way and reports it.
    Promise.resolve(adjusted).catch(() => {});
    return this.peek({ ...counter, cost: 0 });
  }

  private async peek(counter: Counter): Promise<void> {
    this.read([counter], await this.admitter.store.peek([counter], this.deadline));
  }

  private find({ limit, key }: Counter): Counter | undefined {
    const counters = limit.countsRefused ? this.independent : this.joint;
    return counters.find((other) => other.key === key && other.limit.id === limit.id);
  }

  private read(counters: Counter[], decision: Decision): void {
    const { outcomes, degraded } = decision;
    this.degraded ||= degraded;
    counters.forEach((counter, i) => {
      record(counter, outcomes[i] as Outcome, decision);
    });
  }
}

function restoreRemaining({ hits }: Counter): void {
  for (const hit of hits) if (!hit.over) hit.remaining = (hits[0] as Hit).before;
}

function record({ limit, cost, hits }: Counter, outcome: Outcome, decision: Decision): void {
  const paid = outcome.allowed && (decision.allowed || limit.countsRefused);
  const before = outcome.remaining + (paid ? cost : 0);
  // A cost of 0 is refused only by a count that has already passed the limit.
  let count = limit.capacity - before + (!outcome.allowed && cost === 0 ? 1 : 0);
  for (const hit of hits) {
    if (hit.rule.classic) {
      const most = hit.rule.rate.requestsPerUnit;
      const time = toMicroseconds(decision.at);
      hit.before = Math.max(0, most - count);
      count += hit.isRefund ? 0 : hit.cost;
      hit.over = !hit.isRefund && count > most;
      hit.remaining = Math.max(0, most - count);
      hit.resetMs = (limit.windowAt(time).end - time) / 1000;
    } else {
      hit.before = before;
      hit.over = !hit.isRefund && !outcome.allowed;
      hit.remaining = hit.over ? 0 : outcome.remaining;
      // Envoy makes Retry-After of this. No wait helps a cost that never fits, so that gets a period.
      const retryAfterMs =
        outcome.retryAfterMs < Infinity ? outcome.retryAfterMs : limit.period / 1000;
      hit.resetMs = hit.over ? retryAfterMs : outcome.resetMs;
    }
  }
}
