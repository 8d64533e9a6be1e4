// Says which fair queues a log can feed, and why not the others.

import type { Config } from '../../config/config.ts';
import type { Limit } from '../../core/limit.ts';
import { matchesOf, type Rule } from '../../policy/rule.ts';
import {
  factsForMatch,
  factsForRoute,
  factsForRule,
  lackedBy,
  type Omission,
  omissionFor,
} from './facts.ts';
import { queueAsLogged } from './input/decision-format.ts';
import { CHARGES, type Fact } from './input/entry.ts';

/** A placeholder has no `max` either. */
export const isModelled = ({ fairQueue }: Limit): boolean => fairQueue?.max !== undefined;

const AUTO: Omission = {
  reason:
    'a replay cannot model max: auto, as a log does not say how the upstream would answer under another load',
  remedy: 'Give max a number to replay it.',
};

interface Findings {
  readonly omitted: Map<string, Omission>;
  readonly borrowing: Set<string>;
  readonly notes: string[];
}

/** Each upstream has seats of its own, so with several it matters which route a request takes. */
export function factsForPools({ queues, routes = [] }: Config): Fact[] | undefined {
  const upstreams = new Set(routes.map(({ upstream }) => upstream.name));
  return queues.length > 0 && upstreams.size > 1 ? routes.flatMap(factsForRoute) : undefined;
}

/** The queues to evaluate. One that is omitted may be among them, only to keep its requests from later ones. */
export function replayableQueues(
  policy: Config,
  facts: ReadonlySet<Fact>,
  { omitted, borrowing, notes }: Findings,
): Rule[] {
  const lacking = (needed: Fact[]): Fact[] => lackedBy(facts, needed);
  const lacksForPools = lacking(factsForPools(policy) ?? []);
  const queues: Rule[] = [];
  /** An earlier queue of which the log cannot say what it takes. */
  let unknown: string | undefined;
  for (const rule of policy.queues) {
    const { name, shadow } = rule.limit;
    const lacks = lacking(factsForRule(rule));
    const borrows = lacks.length > 0 && facts.has(CHARGES);
    const missing = [...new Set([...(borrows ? [] : lacks), ...lacksForPools])];
    const placed = borrows ? queueAsLogged(rule, (it) => !lacking(factsForMatch(it)).length) : rule;
    if (!isModelled(rule.limit)) {
      const also = missing.length > 0 ? `, and ${omissionFor(missing).reason}` : '';
      omitted.set(name, { ...AUTO, reason: AUTO.reason + also });
    } else if (missing.length > 0) {
      omitted.set(name, omissionFor(missing));
    } else if (unknown && !shadow) {
      const reason = `the log does not say which requests the earlier queue ${unknown} takes`;
      omitted.set(name, { reason, remedy: '' });
    } else {
      queues.push(placed);
      if (borrows) borrowing.add(name);
      if (borrows)
        notes.push(
          `${name}: the log has no ${lacks.join(', ')}, so it got only the requests and keys that a queue of that name was logged with.`,
        );
      if (rule.plans.size > 0 && !facts.has('plan'))
        notes.push(`${name}: the log does not say who called, so no plan was applied.`);
      continue;
    }
    if (shadow) continue;
    const conditions = matchesOf({ ...rule, priority: undefined }).flatMap(factsForMatch);
    if (borrows || lacking(conditions).length === 0) queues.push(asPlaceholder(placed));
    else unknown ??= name;
  }
  return queues;
}

function asPlaceholder(rule: Rule): Rule {
  const limit = { ...rule.limit, fairQueue: undefined };
  return { ...rule, limit, plans: new Map(), overrides: new Map() };
}
