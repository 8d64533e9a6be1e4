// This folder is `weirgate check`. Loading a policy finds its errors. This finds what is valid, but
// probably not what its author meant.

import { variesInLength } from '../../algorithms/limit-options.ts';
import { isOverageName } from '../../algorithms/usage-names.ts';
import type { Config } from '../../config/config.ts';
import type { Place } from '../../config/load.ts';
import { describeExcess, describeLimit } from '../../core/limit.ts';
import { addressRules } from '../../policy/pricing.ts';
import { limitsOf, matchesOf } from '../../policy/rule.ts';
import { counted } from '../replay/report/words.ts';
import { warningsAboutBilling } from './billing.ts';
import { warningsAboutQueues } from './queues.ts';

export function* warningsAbout(policy: Config, at: Place = 'gateway'): Generator<string> {
  const { forwardAuth, trustedProxies, refusesUnknown } = policy;
  yield* costsThatNeverFit(policy);
  yield* budgetsByAddress(policy);
  yield* warningsAboutQueues(policy.queues);
  yield* warningsAboutBilling(policy);
  const whole = { ...policy, rules: [...policy.rules, ...policy.queues] };
  // An application's `identify` may name anybody.
  if (at === 'gateway') yield* unknownCallerNames(whole);
  yield* unusedPlans({ ...whole, rules: [...whole.rules, ...policy.elsewhere] });
  if (forwardAuth && trustedProxies === 0) {
    yield `without trustedProxies, nothing that ${forwardAuth} says of a request is believed`;
  }
  if (policy.public.length > 0 && !refusesUnknown) {
    yield 'public has no effect without unknownCallers: refuse';
  }
  if (refusesUnknown && addressRules(policy).length === 0) {
    yield 'no limit is by ip, so nothing slows a caller who guesses keys';
  }
}

/** One note for each limit that can admit more than its count in one period. */
export function* excessesOf({ rules }: Config): Generator<string> {
  for (const limit of limitsOf(rules)) {
    // Everyone expects a monthly or yearly quota to start afresh.
    if (isOverageName(limit.name) || variesInLength(limit.rate)) continue;
    const excess = describeExcess(limit);
    if (excess)
      yield `note: limits.${limit.name}: at ${describeLimit(limit)}, ${excess}. That is normal for a ${limit.algorithm.name}.`;
  }
}

/** For example, "2 limits, 1 upstream" or "2 limits (1 fair queue), 1 upstream". */
export function summaryOf(
  { rules, queues, routes = [], forwardAuth, extProc, decisionApi, elsewhere }: Config,
  at: Place = 'gateway',
): string {
  const upstreams = new Set(routes.map(({ upstream }) => upstream.name + upstream.basePath));
  const serves = [
    upstreams.size > 0 && counted(upstreams.size, 'upstream'),
    forwardAuth && `for ${forwardAuth}`,
    extProc && "for Envoy's ext_proc",
    decisionApi && 'a decision API',
    at === 'app' && 'for a middleware',
    elsewhere.length > 0 &&
      `and ${counted(elsewhere.length, 'limit')} left to the ${at === 'app' ? 'gateway' : 'app'}`,
  ]
    .filter(Boolean)
    .join(', ');
  const ofThem = queues.length > 0 ? ` (${counted(queues.length, 'fair queue')})` : '';
  return `${counted(rules.length + queues.length, 'limit')}${ofThem}, ${serves}`;
}

function* costsThatNeverFit({ rules, elsewhere }: Config): Generator<string> {
  for (const { limit, cost: usual, costs, tokens } of [...rules, ...elsewhere]) {
    // A call to a model never reserves more output than fits.
    if (tokens) continue;
    for (const cost of [usual, ...costs.map((each) => each.cost)]) {
      if (limit.count === 0 || limit.billing?.overage || cost <= limit.capacity + limit.queue)
        continue;
      yield `limits.${limit.name}: a cost of ${cost} never fits, so all that it matches gets a 403`;
    }
  }
}

/** That is the default, so it is most often a `by` that was forgotten. */
function* budgetsByAddress({ rules }: Config): Generator<string> {
  for (const { limit, by } of rules) {
    if (limit.currency && by.every(({ kind }) => kind === 'ip'))
      yield `limits.${limit.name}: each address gets this whole budget: write by: tenant to give it to a team`;
  }
}

/** Plans that a consumer is on, and that no limit mentions. */
function* unusedPlans({ rules, directory }: Config): Generator<string> {
  const matchesPlans = rules.some((rule) => matchesOf(rule).some((match) => match.plan));
  for (const plan of new Set(directory.consumers().map(({ plan }) => plan))) {
    if (plan === undefined || matchesPlans || rules.some((rule) => rule.plans.has(plan))) continue;
    yield `no limit names the plan ${plan}, so it has the ordinary numbers`;
  }
}

/** Names of callers that a limit matches, and that nobody can have. */
function* unknownCallerNames({ rules, directory, tokens, admin }: Config): Generator<string> {
  // Customers can be added through the admin port.
  if (admin) return;
  const isKnown = {
    consumer: (name: string) => directory.consumer(name) !== undefined,
    tenant: (name: string) => tokens?.tenantClaim !== undefined || directory.hasTenant(name),
    plan: (name: string) =>
      tokens?.planClaim !== undefined || directory.consumers().some(({ plan }) => plan === name),
  };
  for (const rule of rules) {
    for (const kind of ['consumer', 'tenant', 'plan'] as const) {
      for (const name of matchesOf(rule).flatMap((match) => match[kind] ?? [])) {
        if (typeof name !== 'string' || isKnown[kind](name)) continue;
        yield `limits.${rule.limit.name}: no caller has the ${kind} ${name}, so that never matches`;
      }
    }
  }
}
