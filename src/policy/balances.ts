import { UNLIMITED } from '../core/limit.ts';
import type { Charge } from '../core/store.ts';
import type { Evaluation } from './evaluation.ts';
import { isVerified } from './keys.ts';
import { type Match, matchesStrictly, matchLimit } from './match.ts';
import { allowanceOf } from './rule.ts';

const OF_CALLER = ['ip', 'consumer', 'tenant', 'plan', 'caller'];

const callerPartOf = ({ ip, consumer, tenant, plan, caller }: Match): Match => ({
  ip,
  consumer,
  tenant,
  plan,
  caller,
});

/** The buckets that are a caller's own, whatever it asks for, each with a cost of 0. */
export function accountsOf({ policy, request }: Evaluation): Charge[] {
  return policy.rules.flatMap((rule) => {
    const limit = allowanceOf(rule, request.identity);
    const isOwn = rule.by.every((part) => part.kind === 'ip' || isVerified(part));
    const mayMatch = rule.match.some(
      (match) => matchLimit(callerPartOf(match), request).length > 0,
    );
    const isSpared = rule.except.some(
      (match) =>
        Object.keys(match).every((key) => OF_CALLER.includes(key)) &&
        matchesStrictly(match, request),
    );
    if (limit === UNLIMITED || limit.shadow || !isOwn || !mayMatch || isSpared) return [];
    return rule.keysOf(request, []).map((key) => ({ limit, key, cost: 0 }));
  });
}
