// What a log must tell of a request for each part of a policy, and what to say if it does not.

import { hasSlots } from '../../core/limit.ts';
import type { KeyPart } from '../../policy/keys.ts';
import type { Match } from '../../policy/match.ts';
import { matchesOf, type Rule } from '../../policy/rule.ts';
import type { Route } from '../../policy/settings.ts';
import type { Fact } from './input/entry.ts';
import { flagFor } from './input/roles.ts';

export interface Omission {
  readonly reason: string;
  /** The flags that would mend it, if any can. */
  readonly remedy: string;
}

export const lackedBy = (facts: ReadonlySet<Fact>, needed: readonly Fact[]): Fact[] =>
  [...new Set(needed)].filter((fact) => !facts.has(fact));

export function omissionFor(lacks: Fact[]): Omission {
  const flags = lacks
    .filter((fact) => !/^(body:|query$|caller$)/.test(fact))
    .map((fact) => (fact === 'address' ? `--key or ${flagFor(fact)}` : flagFor(fact)));
  return {
    reason: `the log has no ${lacks.join(', ')}`,
    remedy: flags.length > 0 ? `If it is there, name it with ${flags.join(' and ')}.` : '',
  };
}

export function factsForRoute({ match, except = [], stripPrefix }: Route): Fact[] {
  return [...[match, ...except].flatMap(factsForMatch), ...(stripPrefix ? ['path'] : [])];
}

export function factsForRule(rule: Rule): Fact[] {
  const { limit, by, settlement } = rule;
  return [
    ...by.flatMap(factsForKey),
    ...matchesOf(rule).flatMap(factsForMatch),
    ...(hasSlots(limit) ? ['duration'] : []),
    ...(settlement?.refundOn.size ? ['status'] : []),
  ];
}

function factsForKey({ kind, name }: KeyPart): Fact[] {
  if (kind === 'global') return [];
  if (kind === 'ip') return ['address'];
  if (kind === 'endpoint') return ['method', 'path'];
  if (kind === 'query') return ['path', 'query'];
  if (kind === 'param') return ['path'];
  if (kind === 'cookie') return ['header:cookie'];
  return [name ? `${kind}:${name}` : kind];
}

export function factsForMatch(match: Match): Fact[] {
  const { method, path, host, ip, query, cookie, consumer, tenant, plan, caller } = match;
  const plain = {
    method,
    path: path ?? query,
    query,
    host,
    address: ip,
    'header:cookie': cookie,
    consumer,
    tenant,
    plan,
    caller,
  };
  const named = (['header', 'body'] as const).flatMap((kind) =>
    (match[kind] ?? []).flat().map(({ name }) => `${kind}:${name}`),
  );
  return [
    ...Object.entries(plain)
      .filter(([, given]) => given)
      .map(([fact]) => fact),
    ...named,
  ];
}
