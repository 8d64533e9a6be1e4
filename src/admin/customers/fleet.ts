import { withoutMark } from '../../core/key.ts';
import { isInFleet } from '../../core/store-roles.ts';
import type { RecentRefusal } from '../../observe/recent-refusals.ts';
import type { Call, Context } from '../api/call.ts';
import type { RefusalsQuery } from '../api/inputs.ts';
import type { Nodes, Refusal, Refusals } from '../api/record-answers.ts';

const scopeOf = ({ store }: Context, isWhole: boolean): Nodes['scope'] =>
  isInFleet(store) && isWhole ? 'fleet' : 'node';

const namesIn = ({
  address,
  consumer,
  tenant,
  limits,
  queues = [],
}: RecentRefusal): (string | undefined)[] => [
  ...[address, consumer, tenant],
  ...[...limits, ...queues].flatMap(({ key }) => [key, withoutMark(key)]),
];

export async function listRefusals(
  context: Context,
  { query }: Call<RefusalsQuery>,
): Promise<Refusals> {
  const { requestId, key, limit } = query;
  const { all, isWhole } = await context.reports.readRefusals();
  const refusals = all
    .filter(
      (each) =>
        (requestId ?? each.requestId) === each.requestId &&
        (key === undefined || namesIn(each).includes(key)),
    )
    .sort((a, b) => Number(a.arrivedAt < b.arrivedAt) - Number(a.arrivedAt > b.arrivedAt))
    .slice(0, limit);
  return { scope: scopeOf(context, isWhole), refusals: refusals as Refusal[] };
}

export async function listNodes(context: Context): Promise<Nodes> {
  const { all, isWhole } = await context.reports.readProcesses();
  const nodes = all
    .map(({ top, node, ...report }) => ({ ...report, isThis: node === context.reports.node }))
    .sort((a, b) => `${a.name} ${a.startedAt}`.localeCompare(`${b.name} ${b.startedAt}`));
  return { scope: scopeOf(context, isWhole), nodes };
}
