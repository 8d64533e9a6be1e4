import { hasSlots, type Limit } from '../../core/limit.ts';
import type { Problem } from '../../core/limit-options.ts';
import type { Directory, Identity } from '../credentials.ts';
import { isVerified, type KeyPart, keyReader } from '../identity.ts';
import { type Allowance, type Rule, UNLIMITED } from '../rule.ts';
import { termsOf } from '../terms.ts';
import { Allowances, type Change } from './allowances.ts';
import type { WrittenConsumer } from './consumer-schema.ts';
import type { WrittenLimit } from './limit-schema.ts';
import { type Path, type Report, unknownKeyMessage } from './problems.ts';

const BY_ADDRESS: KeyPart[] = [{ kind: 'ip', name: '' }];

/** What a limit depends on in the rest of its policy. */
export interface Surroundings {
  readonly consumers: Record<string, WrittenConsumer>;
  readonly directory: Directory;
  readonly ipv6Prefix: number;
  readonly seesResponses: boolean;
  readonly report: Report;
}

/** Joins limits, plans and consumers, each of which is valid on its own. */
export function rulesFrom(limits: Record<string, WrittenLimit>, around: Surroundings): Rule[] {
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
    for (const { key, message } of misfitsOf(rule, around)) {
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
  { directory, ipv6Prefix, report }: Surroundings,
): Rule {
  const { by = BY_ADDRESS, match = {}, cost = 1, fingerprint = true } = written;
  const allowances = new Allowances(name, written);
  const limit = allowances.after() as Limit;
  const allowanceAt = (path: Path, ...changes: (Change | undefined)[]): Allowance => {
    const allowance = allowances.after(...changes);
    if (!Array.isArray(allowance)) return allowance;
    for (const { key, message } of allowance) report([...path, key], message);
    return limit;
  };

  const planChanges = new Map<string, Change>();
  const plans = new Map<string, Allowance>();
  for (const [plan, change] of Object.entries(written.plans ?? {})) {
    const path = ['limits', name, 'plans', plan];
    if (plans.has(plan.toLowerCase())) report(path, 'is given twice, in two letter cases');
    if (change !== UNLIMITED && !by.some(isVerified)) {
      report(path, 'can only be unlimited, unless the limit is by consumer, tenant or jwt:CLAIM');
    }
    planChanges.set(plan.toLowerCase(), change);
    plans.set(plan.toLowerCase(), allowanceAt(path, change));
  }

  const overrides = new Map<string, Allowance>();
  for (const [consumer, change] of consumerChanges) {
    const path = ['consumers', consumer, 'limits', name];
    if (!by.some(({ kind }) => kind === 'consumer')) {
      report(path, 'is not by consumer, so no consumer can have its own numbers: use a plan');
    }
    const { plan = '' } = directory.byName.get(consumer) as Identity;
    overrides.set(consumer, allowanceAt(path, planChanges.get(plan), change));
  }

  const keyOptions = { ipv6Prefix, fingerprint };
  const terms = termsOf(written.settle, written.refundOn);
  const keysOf = keyReader(by, keyOptions);
  return { limit, match, by, keyOptions, keysOf, cost, terms, plans, overrides };
}

function* misfitsOf(
  { limit, by, terms }: Rule,
  { directory, seesResponses }: Surroundings,
): Generator<Problem> {
  for (const { kind, name } of by) {
    if (kind === 'jwt' && directory.tokens === undefined) {
      yield { key: 'by', message: `jwt:${name} needs the setting jwt, with a secret or jwks` };
    }
  }
  if (seesResponses) return;
  const message = 'needs the response, which forwardAuth never sees: use the gateway or middleware';
  if (hasSlots(limit)) yield { key: 'algorithm', message };
  if (terms?.settle) yield { key: 'settle', message };
  if (terms?.refundOn.size) yield { key: 'refundOn', message };
}

/** Such a consumer would be limited by its address, and quietly not get what it pays for. */
function checkTenants({ limit, by, plans }: Rule, { directory, report }: Surroundings): void {
  const verified = by.filter(isVerified);
  if (verified.length === 0 || verified.some(({ kind }) => kind !== 'tenant')) return;
  for (const [consumer, { tenant, plan = '' }] of directory.byName) {
    if (tenant !== undefined || (plans.get(plan) ?? UNLIMITED) === UNLIMITED) continue;
    report(
      ['consumers', consumer, 'plan'],
      `changes the limit ${limit.name}, which is by tenant: give this consumer a tenant`,
    );
  }
}
