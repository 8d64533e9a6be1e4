import { z } from 'zod';
import { changeSchema, named } from '../../config/allowances.ts';
import { isMapValue, scalar, text } from '../../config/fields.ts';
import { problemsOf } from '../../config/problems.ts';
import { plansOf } from '../../customers/plans.ts';
import type { OwnLimits } from '../../customers/records.ts';
import type { Policy } from '../../policy/policy.ts';
import { badField } from '../api-error.ts';

export function parseName(written: string): string {
  const isSound =
    /^[^\p{Cc}\s](\P{Cc}{0,62}[^\p{Cc}\s])?$/u.test(written) && written.isWellFormed();
  // A browser would resolve these in a path, and could never ask for them.
  if (isSound && written !== '.' && written !== '..') return written;
  throw new RangeError(
    'must have 1 to 64 characters, with no control character, and no space at either end',
  );
}

export const name = scalar({}, (value) => {
  if (typeof value === 'boolean') throw new RangeError('must be text');
  return parseName(String(value));
});

/** In epoch milliseconds. A date alone is the start of that day in UTC. */
export const time = text((written) => {
  if (z.iso.datetime({ offset: true }).or(z.iso.date()).safeParse(written).success)
    return Date.parse(written);
  throw new RangeError('must be a time with its zone, such as 2027-03-01T00:00:00Z');
});

export const ownLimits = named('limit', '{ "monthly": { "rate": "5000/month" } }', changeSchema);

/** A field that is null counts as left out, as it means in an answer. */
export function parse<Value>(schema: z.ZodType<Value>, input: unknown, place = ''): Value {
  const given = isMapValue(input)
    ? Object.fromEntries(Object.entries(input).filter(([, value]) => value !== null))
    : input;
  const { data, error } = schema.safeParse(given);
  const [problem] = error?.issues.flatMap(problemsOf) ?? [];
  if (problem)
    throw badField(place + (problem.path.join('.').slice(0, 200) || 'body'), problem.message);
  return data as Value;
}

export function nameIn(names: readonly string[]): string {
  try {
    return parseName(names[0] as string);
  } catch (error) {
    throw badField('name', (error as Error).message);
  }
}

const knownPlans = new WeakMap<Policy, Set<string>>();

export function checkPlan(policy: Policy, plan: string | undefined, field = 'plan'): void {
  const known = knownPlans.get(policy) ?? plansOf(policy);
  knownPlans.set(policy, known);
  if (plan === undefined || known.has(plan)) return;
  throw badField(
    field,
    known.size > 0
      ? `is not one of the policy's plans: ${[...known].join(', ')}`
      : 'the policy names no plans',
  );
}

/** `kinds` are what a limit must be by, so that these numbers are nobody else's. */
export function checkLimits(
  policy: Policy,
  plan: string | undefined,
  limits: OwnLimits = {},
  kinds: string[],
  field = 'limits',
): void {
  for (const [name, change] of Object.entries(limits)) {
    const rule = [...policy.rules, ...policy.queues].find(({ limit }) => limit.name === name);
    if (rule === undefined)
      throw badField(`${field}.${name}`, 'the policy has no limit of that name');
    if (!rule.by.some(({ kind }) => kinds.includes(kind)))
      throw badField(`${field}.${name}`, `is not by ${kinds.join(' or ')}`);
    const problems = rule.vary?.(plan, change);
    if (Array.isArray(problems))
      throw badField(`${field}.${name}.${problems[0]?.key}`, `${problems[0]?.message}`);
  }
}
