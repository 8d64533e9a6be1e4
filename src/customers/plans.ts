import { forEachPaced } from '../core/pace.ts';
import type { Policy } from '../policy/policy.ts';
import { matchesOf } from '../policy/rule.ts';
import type { LiveCustomers } from './live-customers.ts';
import { partsOf } from './records.ts';

const NAMES_SHOWN = 5;

/** Every plan that a policy names, in lower case. */
export function plansOf({ rules, exempt, directory }: Policy): Set<string> {
  const matched = [...rules.flatMap(matchesOf), ...exempt].flatMap(({ plan = [] }) => plan);
  const listed = directory?.consumers().map(({ plan }) => plan) ?? [];
  const all = [...rules.flatMap(({ plans }) => [...plans.keys()]), ...matched, ...listed];
  return new Set(all.filter((plan) => typeof plan === 'string'));
}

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
  await forEachPaced(gone.length > 0 ? live.register.entries.values() : [], ({ id, text }) => {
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
