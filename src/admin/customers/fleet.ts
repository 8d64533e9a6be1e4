import { section, text, wholeNumber } from '../../config/fields.ts';
import { withoutMark } from '../../core/key.ts';
import { isInFleet } from '../../core/store-roles.ts';
import type { RecentRefusal } from '../../observe/recent-refusals.ts';
import type { Context, Operation } from './call.ts';
import { parse } from './input.ts';

const refusalsQuery = section({
  requestId: text(String).optional(),
  key: text(String).optional(),
  limit: wholeNumber(1, 1000).optional(),
});

const scopeOf = ({ store }: Context, isWhole: boolean): string =>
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

export const listRefusals: Operation = async (context, { query }) => {
  const { requestId, key, limit = 100 } = parse(refusalsQuery, query);
  const { all, isWhole } = await context.reports.readRefusals();
  const refusals = all
    .filter(
      (each) =>
        (requestId ?? each.requestId) === each.requestId &&
        (key === undefined || namesIn(each).includes(key)),
    )
    .sort((a, b) => Number(a.arrivedAt < b.arrivedAt) - Number(a.arrivedAt > b.arrivedAt))
    .slice(0, limit);
  return { status: 200, value: { scope: scopeOf(context, isWhole), refusals } };
};

export const listNodes: Operation = async (context) => {
  const { all, isWhole } = await context.reports.readProcesses();
  const nodes = all
    .map(({ top, node, ...report }) => ({ ...report, isThis: node === context.reports.node }))
    .sort((a, b) => `${a.name} ${a.startedAt}`.localeCompare(`${b.name} ${b.startedAt}`));
  return { status: 200, value: { scope: scopeOf(context, isWhole), nodes } };
};
