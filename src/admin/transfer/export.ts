import { inPages } from '../../core/pace.ts';
import { replicatedMapOf } from '../../core/store-roles.ts';
import {
  eventsToMerge,
  isBan,
  isOfCustomer,
  rowsToMerge,
  spendsToMerge,
} from '../../customers/merge.ts';
import type { CustomerName } from '../../customers/quotas.ts';
import { partsOf } from '../../customers/records.ts';
import { type Call, Content, type Context } from '../api/call.ts';
import { databaseOf, knownCustomers, noteChange } from '../customers/change.ts';
import { entryLine, FORMAT, hourLine, NDJSON, START } from './lines.ts';
import { spentBy } from './spent.ts';

const LINES_AT_ONCE = 500;
const CUSTOMERS_AT_ONCE = 200;

export async function exportFile(context: Context, { actor }: Call): Promise<Content> {
  const { live, store } = context;
  // A backup from a node that may be behind would lack changes, and say nothing of it.
  await databaseOf(context).usage.flush();
  for (const { remote } of [live.map, live.banMap, replicatedMapOf(store, 'bans')])
    await remote?.catchUp();
  await knownCustomers(context);
  await noteChange(context, actor, 'exported customers', {});
  return new Content(NDJSON, fileOf(context));
}

async function* fileOf(context: Context): AsyncGenerator<string> {
  let count = 0;
  yield `${JSON.stringify({ type: START, format: FORMAT })}\n`;
  for await (const lines of linesOf(context)) {
    count += lines.length;
    if (lines.length > 0) yield `${lines.join('\n')}\n`;
  }
  yield `${JSON.stringify({ type: 'end', count })}\n`;
}

/**
 * The order matters to an import. Spent credits come before their grants, so that none can be spent
 * twice meanwhile. Customers come before their spent quotas, which depend on their own numbers.
 */
async function* linesOf(context: Context): AsyncGenerator<string[]> {
  const [{ database }, { now }] = [databaseOf(context), context.live.map];
  const lineOf = (type: string, record: object): string => JSON.stringify({ type, ...record });
  for await (const spends of spendsToMerge(database, now))
    yield spends.map((spend) => lineOf('credits-spent', spend));
  yield* inPages(recordLines(context), LINES_AT_ONCE);
  for await (const rows of rowsToMerge(database, now)) yield rows.map(hourLine);
  for await (const events of eventsToMerge(database))
    yield events.map((event) => lineOf('event', { event }));
  for await (const customers of inPages(customersOf(context), CUSTOMERS_AT_ONCE)) {
    const spent = await Promise.all(customers.map((each) => spentBy(context, each)));
    yield spent.flat().map((each) => lineOf('spent', each));
  }
}

function* recordLines({ live, store }: Context): Generator<string> {
  for (const map of [live.map, live.banMap]) {
    for (const entry of map.entries.values())
      if ((isOfCustomer(entry) || isBan(entry)) && !map.hasLapsed(entry))
        yield entryLine(...partsOf(entry.id), entry);
  }
  const bans = replicatedMapOf(store, 'bans');
  for (const entry of bans.entries.values())
    if (!bans.hasLapsed(entry)) yield entryLine('limit-ban', entry.id, entry);
}

function* customersOf({ live, listed }: Context): Generator<CustomerName> {
  for (const { consumer = '' } of listed.consumers()) yield ['consumer', consumer];
  for (const tenant of new Set(listed.consumers().map(({ tenant }) => tenant)))
    if (tenant) yield ['tenant', tenant];
  for (const { id, text } of live.map.entries.values()) {
    const [kind, name] = partsOf(id);
    if (text && (kind === 'consumer' || (kind === 'tenant' && !listed.hasTenant(name))))
      yield [kind, name];
  }
}
