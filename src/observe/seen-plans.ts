import { LRUCache } from 'lru-cache';
import type { Decision } from '../core/decision.ts';
import { isFallbackPart } from '../core/key.ts';
import { type Limit, UNLIMITED } from '../core/limit.ts';
import type { Observer } from '../core/observer.ts';
import type { Charge } from '../core/store.ts';
import { isVerified } from '../policy/keys.ts';
import type { Rule } from '../policy/rule.ts';

const KEPT_KEYS = 20_000;

export interface SeenPlan {
  readonly limit: string;
  readonly key: string;
  /** Null for the limit's ordinary numbers. */
  readonly plan: string | null;
  /** In epoch milliseconds. */
  readonly at: number;
}

/** The plan that each key was last charged under. Where tokens name the plan, nothing else knows it. */
export class SeenPlans implements Observer {
  private plans = new Map<Limit, string | null>();
  private readonly seen = new LRUCache<string, SeenPlan>({ max: KEPT_KEYS });

  useRules(rules: readonly Rule[]): void {
    this.plans = new Map();
    for (const { limit, by, plans } of rules) {
      if (plans.size === 0 || !by.some(isVerified)) continue;
      for (const [plan, numbers] of plans) if (numbers !== UNLIMITED) this.plans.set(numbers, plan);
      this.plans.set(limit, null);
    }
  }

  decided({ at }: Decision, charges: readonly Charge[]): void {
    if (this.plans.size === 0) return;
    for (const { limit, key } of charges) {
      const plan = this.plans.get(limit.unanchored ?? limit);
      if (plan === undefined || isFallbackPart(key)) continue;
      this.seen.set(`${limit.name}\n${key}`, { limit: limit.name, key, plan, at });
    }
  }

  of(limit: string, key: string): SeenPlan | undefined {
    return this.seen.peek(`${limit}\n${key}`);
  }

  latest(count: number): SeenPlan[] {
    const latest: SeenPlan[] = [];
    for (const seen of this.seen.values()) if (latest.push(seen) === count) break;
    return latest;
  }
}
