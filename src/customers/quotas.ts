import { billedOverageOf } from '../algorithms/billing.ts';
import { namePart } from '../core/key.ts';
import { type CustomerKind, type Limit, UNLIMITED, withAnchors } from '../core/limit.ts';
import type { Account } from '../core/store.ts';
import type { Directory, Identity } from '../policy/directory.ts';
import type { Policy } from '../policy/policy.ts';
import { allowanceOf, customerKindOf } from '../policy/rule.ts';

export type CustomerName = readonly [kind: CustomerKind, name: string];

export function identityOf(
  directory: Directory | undefined,
  [kind, name]: CustomerName,
): Identity | undefined {
  if (kind === 'consumer') return directory?.consumer(name);
  const plan = directory?.planOf(name);
  return { tenant: name, plan, ...directory?.termsOf?.(name, plan) };
}

/** The accounts that a customer's name alone is the key of, with those of their billed overage under any plan. */
export function quotasOf({ directory, rules }: Policy, customer: CustomerName): Account[] {
  const [[kind, name], identity] = [customer, identityOf(directory, customer)];
  const anchors = identity?.cycle?.anchors;
  return rules
    .filter((rule) => customerKindOf(rule.by) === kind)
    .flatMap((rule) => {
      const own = allowanceOf(rule, identity);
      if (rule.limit.algorithm.refills) return own === UNLIMITED ? [] : own;
      const ofPlans = [rule.limit, ...rule.plans.values()].filter((each) => each !== UNLIMITED);
      const variants = own === UNLIMITED ? ofPlans : [own, ...ofPlans];
      return [
        widestOf(variants),
        widestOf(variants.flatMap((each) => billedOverageOf(each) ?? [])),
      ].flat();
    })
    .map((limit) =>
      anchors && limit.monthly && !limit.anchors ? withAnchors(limit, anchors) : limit,
    )
    .map((limit) => ({ limit, key: namePart(name) }));
}

/** A window shows what was spent on a larger plan only when it is read under that plan. */
const widestOf = (variants: readonly Limit[]): Limit[] =>
  variants.toSorted((a, b) => b.capacity - a.capacity).slice(0, 1);
