// What tenants and consumers have in common: a plan and what follows it, own numbers, a billing day and metadata.

import { isMapValue } from '../../config/fields.ts';
import { describePeriod } from '../../core/billing-periods.ts';
import type { CustomerKind } from '../../core/limit.ts';
import { billingCalendarOf, periodOf } from '../../customers/billing/periods.ts';
import { asOf, type Customer } from '../../customers/records.ts';
import type { Context } from '../api/call.ts';
import type { TenantBody } from '../api/inputs.ts';
import type { Tenant } from '../api/record-answers.ts';
import { badField } from '../api-error.ts';
import { timeText } from './change.ts';
import { checkLimits, checkPlan } from './plan-checks.ts';

type Json = Record<string, unknown>;

/** `payer` has the plan and the billing day: the customer itself, or a consumer's tenant. */
export function describeTerms(
  { policy, live }: Context,
  record: Customer,
  payer: Customer | undefined,
): Omit<Tenant, 'name' | 'source'> {
  const { now } = live.map;
  const { plan = null, next, billingAnchor } = asOf(payer, now) ?? {};
  const calendar = billingCalendarOf(policy.rules);
  return {
    plan,
    limits: record.limits ?? {},
    until: timeText(record.until),
    billingAnchor: timeText(billingAnchor),
    timeZone: calendar.timeZone,
    period: describePeriod(periodOf(calendar, payer, now)),
    next: next ? { plan: next.plan, at: new Date(next.at).toISOString() } : null,
    metadata: record.metadata ?? {},
  };
}

/** `plan` is the one that its own numbers go on top of. */
export function checkTerms(
  { policy, live }: Context,
  kind: CustomerKind,
  { limits, until, next }: TenantBody,
  plan: string | undefined,
): void {
  checkLimits(policy, plan, limits, kind === 'tenant' ? ['tenant', 'consumer'] : ['consumer']);
  if (until !== undefined && limits === undefined)
    throw badField('until', 'is when limits lapse, so it needs those');
  checkPlan(policy, next?.plan ?? undefined, 'next.plan');
  if (next && next.at <= live.map.now) throw badField('next.at', 'is in the past');
}

/** The body of a `PUT` that would have the same effect as a patch. */
export function patched(record: Customer, patch: Json, now: number): Json {
  const { earlierAnchors, until, billingAnchor, next, ...rest } = asOf(record, now);
  const nextText = next && { plan: next.plan, at: timeText(next.at) };
  const body = merged(
    { ...rest, until: timeText(until), billingAnchor: timeText(billingAnchor), next: nextText },
    patch,
  ) as Json;
  // In `next`, a null plan is a value: the plan ends then.
  if (isMapValue(patch.next) && patch.next.plan === null)
    body.next = { ...(body.next as Json), plan: null };
  if (patch.until === undefined && Object.keys(body.limits ?? {}).length === 0) delete body.until;
  return body;
}

const MAX_PATCH_DEPTH = 64;

/** As in RFC 7386. What is nested too deep is taken whole, and refused later. */
function merged(target: unknown, patch: unknown, depth = 0): unknown {
  if (!isMapValue(patch) || depth > MAX_PATCH_DEPTH) return patch;
  const fields = new Map(Object.entries(isMapValue(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) fields.delete(key);
    else fields.set(key, merged(fields.get(key), value, depth + 1));
  }
  return Object.fromEntries(fields);
}

/** For the audit log. Metadata may be large or private, so that says only whether it changed. */
export function detailsOf(
  { metadata, until, billingAnchor, next, ...body }: TenantBody,
  before: Customer | undefined,
): object {
  const { metadata: metadataBefore, earlierAnchors, ...rest } = before ?? {};
  return {
    ...body,
    until: timeText(until),
    billingAnchor: timeText(billingAnchor) ?? undefined,
    next: next && { plan: next.plan, at: timeText(next.at) },
    isMetadataChanged: JSON.stringify(metadata) !== JSON.stringify(metadataBefore) || undefined,
    before: before && rest,
  };
}
