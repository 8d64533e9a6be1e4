import type { Store } from '../../core/store.ts';
import { isInFleet, isMonitored } from '../../core/store-roles.ts';
import type { FleetReports, ProcessReport } from '../../observe/fleet-reports.ts';
import type { SeenPlan, SeenPlans } from '../../observe/seen-plans.ts';
import type { TopKeys, TopLists } from '../../observe/top-keys.ts';
import { joinedLists } from '../rankings.ts';

const KEYS_TOLD_TO_FLEET = 50;
const PLANS_TOLD_TO_FLEET = 500;
const OWN_KEYS_SEARCHED = 500;

/** What a process tells its fleet of its callers. */
type CallersReport = TopLists & { readonly plans?: readonly SeenPlan[] };

export interface LimitKey {
  readonly limit: string;
  readonly key: string;
}

/** What the fleet has lately seen of its callers. A store cannot be searched, so a look-up asks this. */
export interface RecentCallers {
  readonly keys: readonly LimitKey[];
  lastPlanOf(limit: string, key: string): SeenPlan | undefined;
}

export const callersReport = (top: TopKeys, plans: SeenPlans): CallersReport => ({
  ...top.lists(undefined, KEYS_TOLD_TO_FLEET),
  plans: plans.latest(PLANS_TOLD_TO_FLEET),
});

export async function recentCallersOf(
  store: Store,
  reports: FleetReports,
  top: TopKeys,
  plans: SeenPlans,
): Promise<RecentCallers> {
  const isReachable = isInFleet(store) && isMonitored(store) && !store.state().degraded;
  const processes: ProcessReport[] = isReachable ? (await reports.readProcesses()).all : [];
  const told = processes.map((each): CallersReport | undefined => each.top);
  const toldPlans = told.flatMap((each) => each?.plans ?? []);
  const { refused, wouldRefuse, heaviest } = joinedLists([
    top.lists(undefined, OWN_KEYS_SEARCHED),
    ...told,
  ]);
  return {
    keys: [...refused, ...wouldRefuse, ...heaviest],
    lastPlanOf: (limit, key) =>
      toldPlans
        .filter((seen) => seen.limit === limit && seen.key === key)
        .concat(plans.of(limit, key) ?? [])
        .sort((a, b) => a.at - b.at)
        .at(-1),
  };
}
