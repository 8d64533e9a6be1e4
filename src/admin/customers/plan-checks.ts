// Whether the plan and the own numbers that a request names suit the policy.

import { limitNamed, plansOf } from '../../customers/plans.ts';
import type { OwnLimits } from '../../customers/records.ts';
import type { Policy } from '../../policy/policy.ts';
import type { Rule } from '../../policy/rule.ts';
import { badField } from '../api-error.ts';

export function checkPlan(
  policy: Policy,
  plan: string | undefined,
  field = 'plan',
  { takesNull = true } = {},
): void {
  const known = plansOf(policy);
  if (plan === undefined || known.has(plan)) return;
  if (known.size === 0) throw badField(field, 'the policy names no plans');
  const orNull = takesNull ? ", or null for the limit's own rate" : '';
  throw badField(field, `is not one of the policy's plans: ${[...known].join(', ')}${orNull}`);
}

export function knownLimit(policy: Policy, name: string, field = 'limits'): Rule {
  const rule = limitNamed(policy, name);
  if (rule) return rule;
  throw badField(`${field}.${name}`, 'the policy has no limit of that name');
}

/** `kinds` are what a limit must be by, so that these numbers are nobody else's. */
export function checkLimits(
  policy: Policy,
  plan: string | undefined,
  limits: OwnLimits | undefined,
  kinds: string[],
): void {
  for (const [name, change] of Object.entries(limits ?? {})) {
    const rule = knownLimit(policy, name);
    if (!rule.by.some(({ kind }) => kinds.includes(kind)))
      throw badField(`limits.${name}`, `is not by ${kinds.join(' or ')}`);
    const problems = rule.vary?.(plan, change);
    if (Array.isArray(problems))
      throw badField(`limits.${name}.${problems[0]?.key}`, `${problems[0]?.message}`);
  }
}
