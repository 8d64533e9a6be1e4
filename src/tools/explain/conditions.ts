// Puts a limit's conditions into words: why a request meets them, or why it does not.

import {
  type FieldCondition,
  MATCH_KEYS,
  type Match,
  matchesStrictly,
  matchLimit,
} from '../../policy/match.ts';
import { describeWanted } from '../../policy/patterns.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import type { Rule } from '../../policy/rule.ts';

/** Undefined if its `match` holds, and none of its `except`. */
export function whyPassedOver(rule: Rule, request: PolicyRequest): string | undefined {
  if (firstMatch(rule.match, request) === undefined) {
    const reasons = rule.match.map((each) => {
      const failed = MATCH_KEYS.filter(
        (key) => matchLimit({ [key]: each[key] }, request).length === 0,
      );
      return failed.map((key) => `its ${key} is not ${wanted(each, key)}`).join(', and ');
    });
    return `does not match, as ${reasons.join('; nor the next, as ')}`;
  }
  const exception = rule.except.findIndex((each) => matchesStrictly(each, request));
  return exception === -1 ? undefined : `is lifted, as except[${exception}] matches it`;
}

export function firstMatch(matches: readonly Match[], request: PolicyRequest): Match | undefined {
  return matches.find((each) => matchLimit(each, request).length > 0);
}

export function whyMatched(match: Match = {}): string {
  const reasons = MATCH_KEYS.filter((key) => match[key]).map(
    (key) => `its ${key} is ${wanted(match, key)}`,
  );
  return reasons.join(', and ') || 'it matches every request';
}

/** Whose numbers a request has, if they are not the ordinary ones. */
export function sourceOfNumbers({ overrides }: Rule, { identity }: PolicyRequest): string {
  const { consumer = '', plan } = identity ?? {};
  return overrides.has(consumer) ? `the consumer ${consumer}` : `the plan ${plan}`;
}

function wanted(match: Match, key: (typeof MATCH_KEYS)[number]): string {
  if (key === 'caller') return `${match.caller}`;
  if (key === 'ip') return `in ${match.ip?.map((range) => range.join('/')).join(' or ')}`;
  const choices = (match[key] ?? []).map((entry) => {
    if (!Array.isArray(entry))
      return typeof entry === 'string' ? entry : (entry as { text: string }).text;
    return (entry as FieldCondition[])
      .map(({ name, values }) =>
        values ? `${name}: ${values.map(describeWanted).join(' or ')}` : name,
      )
      .join(' with ');
  });
  return choices.join(' or ');
}
