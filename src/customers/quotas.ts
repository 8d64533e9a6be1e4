import { billedOverageOf } from '../algorithms/billing.ts';
import { namePart } from '../core/key.ts';
import { type CustomerKind, type Limit, UNLIMITED } from '../core/limit.ts';
import type { Account } from '../core/store.ts';
import type { Directory, Identity } from '../policy/directory.ts';
import type { Policy } from '../policy/policy.ts';
import { allowanceOf, customerKindOf, type Rule } from '../policy/rule.ts';

export type CustomerName = readonly [kind: CustomerKind, name: string];

export function identityOf(
  directory: Directory | undefined,
  [kind, name]: CustomerName,
): Identity | undefined {
  if (kind === 'consumer') return directory?.consumer(name);
  const plan = directory?.planOf(name);
  return { tenant: name, plan, ...directory?.termsOf?.(name, plan) };
}

/** The accounts that a customer's name alone is the key of, with those of their billed overage. */
export function quotasOf({ directory, rules }: Policy, customer: CustomerName): Account[] {
  const [[kind, name], identity] = [customer, identityOf(directory, customer)];
  return rules
    .filter((rule) => customerKindOf(rule.by) === kind)
    .flatMap((rule) => {
      const own = allowanceOf(rule, identity);
      return own === UNLIMITED
        ? []
        : [widestOf(rule, own, identity), billedOverageOf(own) ?? []].flat();
    })
    .map((limit) => ({ limit, key: namePart(name) }));
}

/** A window shows what was spent on a larger plan only when it is read under that plan. */
function widestOf(rule: Rule, own: Limit, identity: Identity | undefined): Limit {
  if (own.algorithm.refills) return own;
  const widest = [rule.limit, ...rule.plans.values()]
    .filter((each): each is Limit => each !== UNLIMITED && (each.id === own.id || own.count === 0))
    .reduce((a, b) => (b.capacity > a.capacity ? b : a), own);
  return widest !== own && widest.monthly ? (identity?.cycle?.variantOf(widest) ?? widest) : widest;
}
