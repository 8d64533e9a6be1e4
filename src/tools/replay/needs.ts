// What a policy needs of a log, and which part of it a given log can feed.

import type { Config } from '../../config/config.ts';
import type { KeyPlace } from '../../policy/key-places.ts';
import type { Match } from '../../policy/match.ts';
import { factsForMatch, factsForRule, lackedBy, type Omission, omissionFor } from './facts.ts';
import { asLogged, LOGGED_AS_EXEMPT } from './input/decision-format.ts';
import { CHARGES, type Fact, FORWARDED_FOR } from './input/entry.ts';
import { flagFor } from './input/roles.ts';
import { Traffic, type TrafficOptions } from './input/traffic.ts';
import { columnsInMoney, showsCosts, showsUsage, usageFactsFor } from './logged-costs.ts';
import { factsForPools, replayableQueues } from './queue-needs.ts';

export const PREFLIGHT_FACTS = ['header:origin', 'header:access-control-request-method'];

/** Everything that a replay of this policy can use. */
export function factsWantedBy(policy: Config): Fact[] {
  const { rules, exempt, directory, trustedProxies, routes = [], cors } = policy;
  return [
    ...[...rules, ...policy.queues].flatMap(factsForRule),
    ...(factsForPools(policy) ?? []),
    ...rules.flatMap(({ settlement }) =>
      settlement?.settle && !settlement.settle.includes(':')
        ? [`response:${settlement.settle}`]
        : [],
    ),
    ...[...exempt, ...policy.public, ...routes.map(({ match }) => match)].flatMap(factsForMatch),
    // The path of a call says whether it has any output.
    ...(policy.tokenRules.length > 0 ? ['path'] : []),
    ...(cors ? ['method', ...PREFLIGHT_FACTS] : []),
    ...(directory.hasKeys ? [...policy.apiKeyIn.map(factForKeyPlace), 'consumer'] : []),
    ...(policy.addressHeader ? [`header:${policy.addressHeader}`] : []),
    ...(trustedProxies === 0 ? [] : [FORWARDED_FOR]),
  ];
}

/** Opens logs, to read from them what any of these policies can use. */
export function openTrafficFor(
  policies: readonly Config[],
  files: readonly string[],
  options: Omit<TrafficOptions, 'wanted'>,
): Promise<Traffic> {
  return Traffic.open(files, {
    ...options,
    wanted: new Set(policies.flatMap(factsWantedBy)),
    inMoney: columnsInMoney(
      policies.flatMap(({ rules }) => rules),
      new Set(options.fields.keys()),
    ),
    trustedProxies: policies.map(({ trustedProxies }) => trustedProxies),
  });
}

const factForKeyPlace = ({ kind, name }: KeyPlace): Fact =>
  kind === 'query' ? 'path' : `header:${name}`;

/** The part of a policy that a log has the facts for. */
export interface Replayable {
  readonly policy: Config;
  readonly facts: ReadonlySet<Fact>;
  /** Why each of the other limits was left out, by its name. */
  readonly omitted: ReadonlyMap<string, Omission>;
  /** The limits that would settle, but whose real costs the log lacks. */
  readonly estimated: ReadonlySet<string>;
  /** The limits that take their keys from a decision log, by their names. */
  readonly borrowing: ReadonlySet<string>;
  readonly notes: string[];
}

/** Adds what the policy can work out from the logged facts, such as a consumer from its key. */
function withInferred(policy: Config, logged: ReadonlySet<Fact>): Set<Fact> {
  const { directory } = policy;
  const facts = new Set(logged);
  // The decision log has the path without its query.
  if (facts.has('path') && !facts.has(CHARGES)) facts.add('query');
  const showsKeys = policy.apiKeyIn.some(
    ({ kind, name }) =>
      name !== 'authorization' && facts.has(kind === 'query' ? kind : `header:${name}`),
  );
  if (showsKeys && directory.hasKeys) facts.add('consumer');
  const hasTenants = directory.consumers().some(({ tenant }) => tenant);
  if (facts.has('consumer') && hasTenants) facts.add('tenant');
  if (facts.has('consumer') || facts.has('tenant')) facts.add('plan').add('caller');
  return facts;
}

export function replayablePart(policy: Config, logged: ReadonlySet<Fact>): Replayable {
  const { rules, exempt } = policy;
  const facts = withInferred(policy, logged);
  const lacking = (needed: Fact[]): string => lackedBy(facts, needed).join(', ');

  const omitted = new Map<string, Omission>();
  const estimated = new Set<string>();
  const borrowing = new Set<string>();
  const isDecidable = (match: Match): boolean => !lacking(factsForMatch(match));
  const notes: string[] = [];
  const knowsCallers = ['consumer', 'tenant', 'plan'].some((fact) => facts.has(fact));
  for (const rule of rules) {
    const { limit, settlement, plans } = rule;
    const lacks = lacking(factsForRule(rule));
    if ((lacks || rule.tokens) && facts.has(CHARGES)) {
      borrowing.add(limit.name);
      notes.push(
        `${limit.name}: the log has no ${lacks || 'body'}, so it got only the requests and keys that a limit of that name was logged with.`,
      );
      continue;
    }
    const hasCosts = showsCosts(rule, facts);
    // Without the body there is not even an estimate of a call's tokens.
    if (lacks || (rule.tokens && !hasCosts)) {
      omitted.set(limit.name, omissionFor(lacks ? lacks.split(', ') : ['cost']));
      continue;
    }
    if (plans.size > 0 && !knowsCallers) {
      notes.push(`${limit.name}: the log does not say who called, so no plan was applied.`);
    }
    const usage = usageFactsFor(rule);
    if (usage.length > 1 && !showsUsage(rule, facts)) {
      notes.push(
        `${limit.name}: each call was charged its whole cost on arrival. To reserve as the gateway does, add ${usage.map(flagFor).join(' ')}.`,
      );
    }
    if (settlement?.settle && !hasCosts) {
      estimated.add(limit.name);
      notes.push(
        `${limit.name}: the log has no real costs, so the estimates stand. Name them with --cost.`,
      );
    }
  }
  const queues = replayableQueues(policy, facts, { omitted, borrowing, notes });
  exempt.forEach((exemption, i) => {
    const lacks = lacking(factsForMatch(exemption));
    const outcome = facts.has(CHARGES) ? 'spared what was logged as exempt' : 'was not applied';
    if (lacks) notes.push(`exempt[${i}] ${outcome}: the log has no ${lacks}.`);
  });
  const { addressHeader } = policy;
  if (
    policy.trustedProxies !== 0 &&
    !facts.has(CHARGES) &&
    !facts.has(addressHeader ? `header:${addressHeader}` : FORWARDED_FOR)
  ) {
    notes.push(
      `The log has no ${addressHeader ?? 'X-Forwarded-For'}. If it has the addresses of your proxies, all of their clients count as one.`,
    );
  }
  const { routes = [], cors, tokens } = policy;
  const lacksForRoutes = routes.some(({ match }) => factsForMatch(match).length === 0)
    ? undefined
    : lacking(routes.flatMap(({ match }) => factsForMatch(match)));
  if (lacksForRoutes)
    notes.push(`Every request was given a route: the log has no ${lacksForRoutes}.`);
  const forPools = factsForPools(policy);
  const keepsRoutes = lacksForRoutes === '' || (forPools !== undefined && !lacking(forPools));
  if (cors && lacking(PREFLIGHT_FACTS))
    notes.push('Every OPTIONS request was taken for a preflight.');
  // A caller with a token has no API key, so the log must name it in some other way.
  const namesCallers = tokens
    ? [...logged].some((fact) => /^(consumer$|tenant$|jwt:)/.test(fact))
    : facts.has('consumer');
  const refusesUnknown =
    policy.refusesUnknown && namesCallers && !lacking(policy.public.flatMap(factsForMatch));
  if (policy.refusesUnknown && !refusesUnknown) {
    notes.push(
      'Unknown callers were limited by address, not refused: the log does not show who they were.',
    );
  }
  return {
    facts,
    policy: {
      ...policy,
      refusesUnknown,
      routes: keepsRoutes ? policy.routes : undefined,
      queues,
      rules: rules
        .filter(({ limit }) => !omitted.has(limit.name))
        .map((rule) => (borrowing.has(rule.limit.name) ? asLogged(rule, isDecidable) : rule)),
      exempt: exempt.flatMap((each) =>
        isDecidable(each) ? each : facts.has(CHARGES) ? LOGGED_AS_EXEMPT : [],
      ),
    },
    omitted,
    estimated,
    borrowing,
    notes,
  };
}
