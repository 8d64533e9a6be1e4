import { forEachPaced, inPages } from '../core/pace.ts';
import type { Directory } from '../policy/directory.ts';
import type { Policy } from '../policy/policy.ts';
import { customerKindOf, type Rule } from '../policy/rule.ts';
import { anchorsOf } from './billing/periods.ts';
import { type SpendStore, totalSpent } from './billing/spends.ts';
import type { LiveCustomers } from './live-customers.ts';
import { type Customer, partsOf, read } from './records.ts';

const NAMES_SHOWN = 5;
const CHECKED_AT_ONCE = 200;

const knownPlans = new WeakMap<Policy['namedPlans'], Set<string>>();

/** Every plan that a policy names, in lower case. */
export function plansOf({ namedPlans }: Policy): ReadonlySet<string> {
  const plans =
    knownPlans.get(namedPlans) ?? new Set(namedPlans.filter((plan) => typeof plan === 'string'));
  knownPlans.set(namedPlans, plans);
  return plans;
}

export const limitNamed = ({ rules, queues }: Policy, name: string): Rule | undefined =>
  rules.find(({ limit }) => limit.name === name) ?? queues.find(({ limit }) => limit.name === name);

/** Says who is on each plan that `policy` lacks. */
export async function strandedPlans(live: LiveCustomers, policy: Policy): Promise<string[]> {
  const kept = plansOf(policy);
  const gone = [...live.plans.keys()].filter((plan) => !kept.has(plan));
  const names = new Map<string | undefined, string[]>(gone.map((plan) => [plan, []]));
  await forEachPaced(gone.length > 0 ? live.map.entries.values() : [], ({ id, text }) => {
    const hasPlan = /^(tenant|consumer):/.test(id) && text.includes('"plan"');
    const { plan, next }: Customer = hasPlan ? JSON.parse(text) : {};
    for (const onPlan of new Set([names.get(plan), names.get(next?.plan ?? undefined)]))
      if (onPlan && onPlan.length < NAMES_SHOWN) onPlan.push(partsOf(id).join(' '));
  });
  return gone.map((plan) => {
    const others = (live.plans.get(plan) ?? 0) - NAMES_SHOWN;
    const who = `${names.get(plan)?.join(', ')}${others > 0 ? ` and ${others} more` : ''}`;
    return `no limit names the plan ${plan}, which is in use by ${who}: keep it, or move them to another first`;
  });
}

/** Says which tenants would change plan only because the file takes them over, or lets them go. */
export function displacedTenants(
  live: LiveCustomers,
  next: Directory,
  earlier: Directory,
): string[] {
  const listed = [...next.consumers(), ...earlier.consumers()].flatMap(
    ({ tenant }) => tenant ?? [],
  );
  return [...new Set(listed)].flatMap((tenant) => {
    const record = read(live.map, 'tenant', tenant);
    if (next.hasTenant(tenant) === earlier.hasTenant(tenant)) return [];
    if (next.hasTenant(tenant)) {
      return record &&
        (record.limits || record.next || anchorsOf(record) || record.plan !== next.planOf(tenant))
        ? `the file would override the plan, numbers or billing day that the API gave the tenant ${tenant}: make them agree, or add its consumer through the API`
        : [];
    }
    return live.consumersIn(tenant) > 0 && record?.plan !== earlier.planOf(tenant)
      ? `the tenant ${tenant} would lose its plan, and has consumers from the API: keep it in the file, or move them first`
      : [];
  });
}

/** Says who has numbers of their own for a limit that `policy` lacks. */
export async function strandedNumbers(live: LiveCustomers, policy: Policy): Promise<string[]> {
  const problems: string[] = [];
  await forEachPaced(live.withOwnNumbers, (id) => {
    if (problems.length >= NAMES_SHOWN) return;
    const { limits = {}, until = Number.POSITIVE_INFINITY } = JSON.parse(live.map.get(id) ?? '{}');
    const name = Object.keys(limits).find((each) => limitNamed(policy, each) === undefined);
    if (name && until > live.map.now)
      problems.push(
        `${partsOf(id).join(' ')} has its own numbers for the limit ${name}: keep that, or remove them first`,
      );
  });
  return problems;
}

/** Says who has credits left for a limit that `policy` lacks, or that is no longer by such customers or in that unit. */
export async function strandedCredits(
  { ledgers }: LiveCustomers,
  spends: SpendStore,
  policy: Policy,
): Promise<string[]> {
  const isKept = (customer: string, usageName: string): boolean => {
    const rule = policy.rules.find(({ limit }) => limit.usageName === usageName);
    return customerKindOf(rule?.by) === partsOf(customer)[0];
  };
  const problems: string[] = [];
  for await (const page of inPages(ledgers.customers(), CHECKED_AT_ONCE)) {
    const lost = page.flatMap((customer) =>
      [...ledgers.totalsOf(customer)].flatMap(([limit, granted]) =>
        granted > 0 && !isKept(customer, limit) ? { customer, limit, granted } : [],
      ),
    );
    const recorded = lost.length > 0 ? await spends.of(lost.map(({ customer }) => customer)) : [];
    for (const { customer, limit, granted } of lost) {
      if (granted > totalSpent(recorded, customer, limit))
        problems.push(
          `${partsOf(customer).join(' ')} has credits for the limit ${limit}: keep its name and its by, and its unit, or take them away first`,
        );
    }
    if (problems.length >= NAMES_SHOWN) break;
  }
  return problems.slice(0, NAMES_SHOWN);
}
