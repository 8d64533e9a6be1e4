import { hasSlots } from '../core/limit.ts';
import type { KeyPart } from '../policy/identity.ts';
import type { StrictMatch } from '../policy/match.ts';
import type { Policy } from '../policy/policy.ts';
import type { Rule } from '../policy/rule.ts';
import { type Fact, FORWARDED_FOR } from './input/entry.ts';

const API_KEY = 'header:x-api-key';

/** Everything that a replay of this policy can use. */
export function factsWantedBy(policy: Policy): Fact[] {
  const { rules, exempt, directory, trustedProxies } = policy;
  return [
    ...rules.flatMap(factsForRule),
    ...rules.flatMap(({ terms }) => (terms?.settle ? [`response:${terms.settle}`] : [])),
    ...exempt.flatMap(factsForMatch),
    ...(directory.byKeyHash.size > 0 ? [API_KEY, 'consumer'] : []),
    ...(trustedProxies === 0 ? [] : [FORWARDED_FOR]),
  ];
}

/** The part of a policy that a log has the facts for. */
export interface Replayable {
  readonly policy: Policy;
  /** Why each of the other limits was left out, by its name. */
  readonly omitted: ReadonlyMap<string, string>;
  readonly notes: string[];
}

export function replayablePart(policy: Policy, logged: ReadonlySet<Fact>): Replayable {
  const { rules, exempt, directory } = policy;
  const facts = new Set(logged);
  if (facts.has(API_KEY) && directory.byKeyHash.size > 0) facts.add('consumer');
  const hasTenants = [...directory.byName.values()].some(({ tenant }) => tenant);
  if (facts.has('consumer') && hasTenants) facts.add('tenant');
  const lacking = (needed: Fact[]): string =>
    [...new Set(needed)].filter((fact) => !facts.has(fact)).join(', ');

  const omitted = new Map<string, string>();
  const notes: string[] = [];
  const knowsCallers = ['consumer', 'tenant', 'plan'].some((fact) => facts.has(fact));
  for (const rule of rules) {
    const { limit, terms, plans } = rule;
    const lacks = lacking(factsForRule(rule));
    if (lacks) {
      omitted.set(limit.name, `the log has no ${lacks}`);
      continue;
    }
    if (plans.size > 0 && !knowsCallers) {
      notes.push(`${limit.name}: the log does not say who called, so no plan was applied.`);
    }
    const costs = ['cost', `cost:${limit.name}`, `response:${terms?.settle}`];
    if (terms?.settle && !costs.some((fact) => facts.has(fact))) {
      notes.push(`${limit.name}: the log has no real costs, so the estimates stand.`);
    }
  }
  exempt.forEach((exemption, i) => {
    const lacks = lacking(factsForMatch(exemption));
    if (lacks) notes.push(`exempt[${i}] was not applied: the log has no ${lacks}.`);
  });
  if (policy.trustedProxies !== 0 && !facts.has(FORWARDED_FOR)) {
    notes.push(
      'The log has no X-Forwarded-For. If it has the addresses of your proxies, all of their clients count as one.',
    );
  }
  if (directory.refusesUnknown) notes.push('Unknown callers were limited by address, not refused.');
  return {
    policy: {
      ...policy,
      rules: rules.filter(({ limit }) => !omitted.has(limit.name)),
      exempt: exempt.filter((exemption) => !lacking(factsForMatch(exemption))),
    },
    omitted,
    notes,
  };
}

function factsForRule({ limit, by, match, terms }: Rule): Fact[] {
  return [
    ...by.flatMap(factsForKey),
    ...factsForMatch(match),
    ...(hasSlots(limit) ? ['duration'] : []),
    ...(terms?.refundOn.size ? ['status'] : []),
  ];
}

function factsForKey({ kind, name }: KeyPart): Fact[] {
  if (kind === 'global') return [];
  if (kind === 'ip') return ['address'];
  if (kind === 'endpoint') return ['method', 'path'];
  if (kind === 'query' || kind === 'param') return ['path'];
  if (kind === 'cookie') return ['header:cookie'];
  return [name ? `${kind}:${name}` : kind];
}

function factsForMatch({ method, path, host, header = [], ip }: StrictMatch): Fact[] {
  const plain = Object.entries({ method, path, host, address: ip }).filter(([, given]) => given);
  return [...plain.map(([fact]) => fact), ...header.flat().map(({ name }) => `header:${name}`)];
}
