// A JSON body may be a list of calls, as in GraphQL and JSON-RPC. A limit that reads the body
// charges each entry as if it had been sent alone.

import { hasSlots } from '../core/limit.ts';
import { type Match, matchAny, matchesStrictly, matchLimit, type PathMatch } from './match.ts';
import type { PolicyRequest } from './request.ts';
import { costOf, isExcepted, type Rule } from './rule.ts';

export interface BatchPrice {
  /** What all the entries cost together. */
  readonly total: number;
  readonly byKey: ReadonlyMap<string, number>;
}

/** Undefined unless the body is a batch, and the rule looks into it. */
export function batchPriceOf(
  rule: Rule,
  request: PolicyRequest,
  hits: readonly PathMatch[],
): BatchPrice | undefined {
  const { batch } = request.body;
  if (batch === undefined || rule.bodyFields.length === 0 || rule.tokens) return undefined;
  const bodyRule = bodyPartOf(rule, request);
  const isKeyedByBody = rule.by.some(({ kind }) => kind === 'body');
  const commonKeys = isKeyedByBody ? undefined : rule.keysOf(request, hits);
  const byKey = new Map<string, number>();
  let total = 0;
  for (const { fields, times } of batch) {
    const entry = request.withBody(fields, false);
    if (matchAny(bodyRule.match, entry).length === 0 || isExcepted(bodyRule, entry)) continue;
    const cost = Math.min(times * costOf(bodyRule, entry), Number.MAX_SAFE_INTEGER - total);
    total += cost;
    // However many entries it has, it is one request in flight.
    for (const key of commonKeys ?? rule.keysOf(entry, hits))
      byKey.set(key, hasSlots(rule.limit) ? 1 : (byKey.get(key) ?? 0) + cost);
  }
  return { total, byKey };
}

/** Settles the conditions on the head once, since matching a path for each entry would be slow. */
function bodyPartOf(rule: Rule, request: PolicyRequest): Rule {
  const remaining = (matches: readonly Match[]): Match[] =>
    matches.flatMap(({ body, ...head }) => {
      if (matchLimit(head, request).length === 0) return [];
      const isSure = matchesStrictly(head, request);
      return [{ body, test: () => isSure }];
    });
  return {
    ...rule,
    match: remaining(rule.match),
    except: remaining(rule.except),
    costs: rule.costs.map(({ match, cost }) => ({ match: remaining(match), cost })),
  };
}
