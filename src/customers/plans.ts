import { forEachPaced } from '../core/pace.ts';
import type { Directory } from '../policy/directory.ts';
import type { Policy } from '../policy/policy.ts';
import type { LiveCustomers } from './live-customers.ts';
import { partsOf, read } from './records.ts';

const NAMES_SHOWN = 5;

/** Every plan that a policy names, in lower case. */
export const plansOf = ({ namedPlans }: Policy): Set<string> =>
  new Set(namedPlans.filter((plan) => typeof plan === 'string'));

/** Says who is on each plan that `policy` lacks. With `earlier`, only for the plans that that had. */
export async function strandedPlans(
  live: LiveCustomers,
  policy: Policy,
  earlier?: Policy,
): Promise<string[]> {
  if (live.plans.size === 0) return [];
  const [kept, had] = [plansOf(policy), earlier && plansOf(earlier)];
  const gone = [...live.plans.keys()].filter((plan) => !kept.has(plan) && (had?.has(plan) ?? true));
  const names = new Map<string | undefined, string[]>(gone.map((plan) => [plan, []]));
  await forEachPaced(gone.length > 0 ? live.map.entries.values() : [], ({ id, text }) => {
    const onPlan =
      /^(tenant|consumer):/.test(id) && text ? names.get(JSON.parse(text).plan) : undefined;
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
      return record && (record.limits || record.plan !== next.planOf(tenant))
        ? `the file would override the plan or numbers that the API gave the tenant ${tenant}: make them agree, or add its consumer through the API`
        : [];
    }
    return live.consumersIn(tenant) > 0 && record?.plan !== earlier.planOf(tenant)
      ? `the tenant ${tenant} would lose its plan, and has consumers from the API: keep it in the file, or move them first`
      : [];
  });
}

/** Says who has numbers of their own for a limit that `next` drops. */
export async function strandedNumbers(
  live: LiveCustomers,
  next: Policy,
  earlier: Policy,
): Promise<string[]> {
  const namesIn = ({ rules, queues }: Policy): string[] =>
    [...rules, ...queues].map(({ limit }) => limit.name);
  const gone = namesIn(earlier).filter((name) => !namesIn(next).includes(name));
  const problems: string[] = [];
  await forEachPaced(gone.length > 0 ? live.map.entries.values() : [], ({ id, text }) => {
    if (problems.length >= NAMES_SHOWN || !text.includes('"limits"') || id.startsWith('done:'))
      return;
    const { limits = {}, until = Number.POSITIVE_INFINITY } = JSON.parse(text);
    const name = gone.find((each) => Object.hasOwn(limits, each));
    if (name && until > live.map.now)
      problems.push(
        `${partsOf(id).join(' ')} has its own numbers for the limit ${name}: keep that, or remove them first`,
      );
  });
  return problems;
}
