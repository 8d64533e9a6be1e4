import { Allowances, type Change } from '../algorithms/allowances.ts';
import type { Problem } from '../algorithms/limit-options.ts';
import { type Allowance, hasSlots, type Limit, UNLIMITED } from '../core/limit.ts';
import type { Prices } from '../metering/llm/prices.ts';
import {
  DEFAULT_OUTPUT_RESERVATION,
  FROM_USAGE,
  type MeteredSettlement,
  Tariff,
} from '../metering/llm/tariff.ts';
import type { Directory, Identity } from '../policy/directory.ts';
import { isVerified } from '../policy/keys.ts';
import { readKeyOptions, settlementOf } from '../policy/options.ts';
import { type Rule, ruleOf } from '../policy/rule.ts';
import { billingReader } from './billing-schema.ts';
import type { WrittenConsumer } from './consumer-schema.ts';
import type { WrittenLimit } from './limit-schema.ts';
import { type Path, type ReportProblem, unknownKeyMessage } from './problems.ts';

/** What a limit depends on in the rest of its policy. */
export interface RestOfPolicy {
  readonly consumers: Record<string, WrittenConsumer>;
  readonly directory: Directory;
  readonly hasTokens: boolean;
  readonly ipv6Prefix: number | undefined;
  readonly seesResponses: boolean;
  readonly prices: Prices;
  readonly report: ReportProblem;
}

/** Joins limits, plans and consumers, each of which is valid on its own. */
export function rulesFrom(limits: Record<string, WrittenLimit>, around: RestOfPolicy): Rule[] {
  const names = Object.keys(limits);
  const changes = new Map(names.map((name) => [name, new Map<string, Change>()]));
  for (const [consumer, { limits: own = {} }] of Object.entries(around.consumers)) {
    for (const [name, change] of Object.entries(own)) {
      if (changes.get(name)?.set(consumer, change)) continue;
      around.report(['consumers', consumer, 'limits', name], unknownKeyMessage(name, names));
    }
  }
  return Object.entries(limits).map(([name, written]) => {
    const rule = ruleFrom(name, written, changes.get(name) as Map<string, Change>, around);
    const seesResponses = around.seesResponses || written.at === 'app';
    for (const { key, message } of unmetNeedsOf(rule, { ...around, seesResponses })) {
      around.report(['limits', name, key], message);
    }
    checkTenants(rule, around);
    return rule;
  });
}

function ruleFrom(
  name: string,
  written: WrittenLimit,
  consumerChanges: Map<string, Change>,
  { directory, ipv6Prefix, prices, report }: RestOfPolicy,
): Rule {
  const { by, match, except, cost, costs, fingerprint, settle, refundOn, priority } = written;
  const allowances = new Allowances(name, written, billingReader(name, written));
  // What is wrong with its billing is reported below.
  const usual = allowances.after();
  const limit = (Array.isArray(usual) ? new Allowances(name, written).after() : usual) as Limit;
  const allowanceAt = (path: Path, ...changes: (Change | undefined)[]): Allowance => {
    const allowance = allowances.stated(...changes);
    if (!Array.isArray(allowance)) return allowance;
    for (const { key, message } of allowance) report([...path, key], message);
    return limit;
  };

  allowanceAt(['limits', name]);
  const planChanges = new Map<string, Change>();
  const plans = new Map<string, Allowance>();
  for (const [plan, change] of Object.entries(written.plans ?? {})) {
    const path = ['limits', name, 'plans', plan];
    if (plans.has(plan.toLowerCase())) report(path, 'is given twice, in two letter cases');
    if (change !== UNLIMITED && !by?.some(isVerified)) {
      report(
        path,
        'a plan with its own rate needs by: tenant, consumer or jwt:CLAIM on its limit. Without that, it can only be unlimited',
      );
    }
    planChanges.set(plan.toLowerCase(), change);
    plans.set(plan.toLowerCase(), allowanceAt(path, change));
  }

  const overrides = new Map<string, Allowance>();
  for (const [consumer, change] of consumerChanges) {
    const path = ['consumers', consumer, 'limits', name];
    if (!by?.some(({ kind }) => kind === 'consumer')) {
      report(path, 'is not by consumer, so no consumer can have its own numbers: use a plan');
    }
    const { plan = '' } = directory.consumer(consumer) as Identity;
    overrides.set(consumer, allowanceAt(path, planChanges.get(plan), change));
  }

  const unit = limit.currency ? 'money' : written.tokens;
  const tariff =
    unit && new Tariff({ unit, countsCached: written.cached ?? true, hasSettle: !!settle, prices });
  const metered: MeteredSettlement | undefined = tariff && {
    settle: settle ?? FROM_USAGE,
    refundOn: new Set(refundOn),
    tariff,
  };
  const parts = {
    match,
    except,
    by,
    cost: cost ?? (tariff && DEFAULT_OUTPUT_RESERVATION),
    costs,
    priority: priority && { high: priority.high ?? [], low: priority.low ?? [] },
    tokens: tariff,
    settlement: metered ?? settlementOf(settle, refundOn),
    plans,
    overrides,
    vary: (plan = '', ...changes: Change[]) => allowances.after(planChanges.get(plan), ...changes),
  };
  return ruleOf(limit, readKeyOptions(ipv6Prefix, fingerprint), parts);
}

/** Finds what a limit needs, and the rest of the policy does not give it. */
function* unmetNeedsOf(
  { limit, by, settlement, bodyFields, tokens }: Rule,
  { hasTokens, seesResponses }: RestOfPolicy,
): Generator<Problem> {
  for (const { kind, name } of by) {
    if (kind === 'jwt' && !hasTokens) {
      yield {
        key: 'by',
        message: `jwt:${name} needs the setting jwt, with a secret, jwks or publicKey`,
      };
    }
  }
  if (seesResponses) return;
  if (tokens) {
    yield {
      key: limit.currency ? 'rate' : 'tokens',
      message: 'needs both bodies, which forwardAuth never sees: use the gateway',
    };
    return;
  }
  if (bodyFields.length > 0) {
    const key = by.some(({ kind }) => kind === 'body') ? 'by' : 'match';
    yield { key, message: 'needs the body, which forwardAuth never sees: use the gateway' };
  }
  const message = 'needs the response, which forwardAuth never sees: use the gateway or middleware';
  if (hasSlots(limit)) yield { key: 'algorithm', message };
  if (settlement?.settle) yield { key: 'settle', message };
  if (settlement?.refundOn.size) yield { key: 'refundOn', message };
}

/** A consumer with this plan and no tenant would be limited by its address, and quietly not get what it pays for. */
export function planNeedsTenant({ by, plans }: Rule, plan = ''): boolean {
  if ((plans.get(plan) ?? UNLIMITED) === UNLIMITED) return false;
  const verified = by.filter(isVerified);
  return verified.length > 0 && verified.every(({ kind }) => kind === 'tenant');
}

function checkTenants(rule: Rule, { directory, report }: RestOfPolicy): void {
  if (rule.plans.size === 0) return;
  for (const { consumer = '', tenant, plan } of directory.consumers()) {
    if (tenant !== undefined || !planNeedsTenant(rule, plan)) continue;
    report(
      ['consumers', consumer, 'plan'],
      `changes the limit ${rule.limit.name}, which is by tenant: give this consumer a tenant`,
    );
  }
}
