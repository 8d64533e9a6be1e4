// The routes that answer from the reports of the fleet's processes: recent refusals, and the list of nodes.

import { withoutMark } from '../core/key.ts';
import { isInFleet } from '../core/store-roles.ts';
import { parseAddress } from '../http/address.ts';
import type { ProcessReport } from '../observe/fleet-reports.ts';
import type { RecentRefusal } from '../observe/recent-refusals.ts';
import type { Call, Context } from './api/call.ts';
import type { RefusalsBody, RefusalsQuery } from './api/inputs.ts';
import type { FleetNode, Nodes, Refusal, Refusals } from './api/record-answers.ts';
import { KeyFinder } from './keys/key-finder.ts';

const MOST_FOUND = 100;

type Filter = (refusal: RecentRefusal) => boolean;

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

export function listRefusals(context: Context, { query }: Call<RefusalsQuery>): Promise<Refusals> {
  const { key } = query;
  return latestRefusals(context, query, (each) => key === undefined || namesIn(each).includes(key));
}

export function searchRefusals(
  context: Context,
  { body: { caller, requestId } }: Call<unknown, RefusalsBody>,
): Promise<Refusals> {
  const filter = caller === undefined ? (): boolean => true : callerFilter(context, caller);
  return latestRefusals(context, { requestId, limit: MOST_FOUND }, filter);
}

/** A refusal never holds an API key, so one is found by its consumer or by its fingerprint. */
function callerFilter({ policy }: Context, text: string): Filter {
  const finder = new KeyFinder(policy);
  const fingerprints = policy.rules
    .flatMap((rule) => finder.candidates(rule, text, undefined))
    .flatMap(({ key, isFingerprint }) => (isFingerprint ? key : []));
  const { consumer } = finder.identityOf(text) ?? {};
  const wanted = text.toLowerCase();
  // A whole address must not find the longer ones that start with it.
  const isWhole = parseAddress(text) !== undefined;
  const matches = (name = ''): boolean =>
    fingerprints.includes(name) ||
    (isWhole ? name === wanted : name.toLowerCase().includes(wanted));
  return (refusal) =>
    (consumer !== undefined && refusal.consumer === consumer) || namesIn(refusal).some(matches);
}

async function latestRefusals(
  context: Context,
  { requestId, limit }: Omit<RefusalsQuery, 'key'>,
  filter: Filter,
): Promise<Refusals> {
  const { all, isWhole } = await context.reports.readRefusals();
  const refusals = all
    .filter((each) => (requestId ?? each.requestId) === each.requestId && filter(each))
    .sort((a, b) => Number(a.arrivedAt < b.arrivedAt) - Number(a.arrivedAt > b.arrivedAt))
    .slice(0, limit);
  return { scope: scopeOf(context, isWhole), refusals: refusals as Refusal[] };
}

export async function listNodes(context: Context): Promise<Nodes> {
  const { all, lost, isWhole } = await context.reports.readProcesses();
  const placeOf = ({ name, startedAt, id }: FleetNode): string => `${name} ${startedAt} ${id}`;
  const describe = (reports: ProcessReport[]): FleetNode[] =>
    reports
      .map(({ top, node, ...report }) => ({ ...report, isThis: node === context.reports.node }))
      .sort((a, b) => placeOf(a).localeCompare(placeOf(b)));
  return { scope: scopeOf(context, isWhole), nodes: describe(all), lost: describe(lost) };
}
