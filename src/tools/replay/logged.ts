// Hands a log's entries to a policy, as a front hands it requests.

import type { Limit } from '../../core/limit.ts';
import type { FaultCode } from '../../core/observer.ts';
import { NOWHERE } from '../../http/address.ts';
import type { Identity } from '../../policy/directory.ts';
import { type Evaluation, evaluate } from '../../policy/evaluation.ts';
import type { Policy } from '../../policy/policy.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import type { Rule } from '../../policy/rule.ts';
import type { Entry, Fact, LoggedRequest } from './input/entry.ts';
import { pricedByLog, settledCost } from './logged-costs.ts';
import { PREFLIGHT_FACTS } from './needs.ts';
import { isModelled } from './queue-needs.ts';

// Those that come of what a decision log leaves out, such as a body or an operator's ban.
const UNSEEN_FAULT =
  /^(BAD_REQUEST|BAD_BODY|BODY_TOO_LARGE|KEY_TOO_LONG|TOO_MANY_VALUES|AMBIGUOUS_CREDENTIALS|CANNOT_METER|BANNED|(KEYS|CUSTOMERS)_UNAVAILABLE)$/;

const NO_OBSERVER = {};

/** Evaluates logged requests under a policy, with the callers and the costs that the log names. */
export class LogEvaluator {
  private readonly policy: Policy;
  private readonly rulesByName: ReadonlyMap<string, Rule>;
  private readonly preflight: string[] | undefined;

  constructor(policy: Policy, facts: ReadonlySet<Fact>, allRules = policy.rules) {
    const rules = policy.rules.map((rule) => pricedByLog(rule, facts, allRules));
    this.rulesByName = new Map(rules.map((rule) => [rule.limit.name, rule]));
    // A logged token has expired, and its keys are not fetched.
    this.policy = { ...policy, tokens: undefined, rules };
    const guesses = policy.cors && !PREFLIGHT_FACTS.every((fact) => facts.has(fact));
    this.preflight = guesses
      ? ['origin', policy.cors.origins[0] as string, 'access-control-request-method', 'GET']
      : undefined;
  }

  evaluate(entry: Entry): Evaluation {
    const { method, target, host: authority, peer = NOWHERE, forwardedFor, extras, record } = entry;
    const rawHeaders = this.preflight && method === 'OPTIONS' ? this.preflight : entry.headers;
    const named = extras && callerIn(extras);
    // A decision log has the plan of its day, and this policy may give another.
    const vouched = (record && this.policy.directory?.consumer(named?.consumer ?? '')) ?? named;
    const sent = {
      method,
      target,
      authority,
      rawHeaders,
      peer,
      forwardedFor,
      vouched,
      hasBody: false,
      entry,
    };
    const evaluation = withModelledSeats(
      evaluate(this.policy, sent satisfies LoggedRequest, NO_OBSERVER) as Evaluation,
    );
    if (!record?.cause || !UNSEEN_FAULT.test(record.cause)) return evaluation;
    const charges = evaluation.charges.filter(({ limit }) =>
      record.limits.some((logged) => logged.limit === limit.name),
    );
    return { ...evaluation, fault: record.cause as FaultCode, charges };
  }

  /** What the answer to a request would have said that it cost under a limit. */
  settledCost(request: PolicyRequest, { name }: Limit): unknown {
    const rule = this.rulesByName.get(name);
    return rule && settledCost(rule, request);
  }
}

function withModelledSeats(evaluation: Evaluation): Evaluation {
  const seats = evaluation.seats?.filter(({ limit }) => isModelled(limit));
  if (seats?.length === evaluation.seats?.length) return evaluation;
  return { ...evaluation, seats: seats?.length ? seats : undefined };
}

function callerIn(extras: NonNullable<Entry['extras']>): Identity | undefined {
  const { key: consumer, tenant, plan } = extras as Record<string, string | undefined>;
  let claims: Record<string, unknown> | undefined;
  for (const role in extras) {
    if (role.startsWith('jwt:')) claims = { ...claims, [role.slice(4)]: extras[role] };
  }
  if ((consumer ?? tenant ?? plan ?? claims) === undefined) return undefined;
  return { consumer, tenant, plan: plan?.toLowerCase(), claims };
}
