// An import checks the whole file before it stores any of it. Meanwhile the checked lines wait in a
// temporary file, so that memory does not grow with the size.

import { randomUUID } from 'node:crypto';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { pace } from '../../core/pace.ts';
import { DiskUnavailableError, type Entry } from '../../core/replicated-map.ts';
import { replicatedMapOf, saveToDisk } from '../../core/store-roles.ts';
import type { StoredSpend } from '../../customers/billing/spends.ts';
import {
  mergeEntries,
  mergeEvents,
  mergeRows,
  mergeSpends,
  rowsOfPage,
} from '../../customers/merge.ts';
import { idOf } from '../../customers/records.ts';
import type { StoredRow } from '../../customers/usage/rows.ts';
import { makePrivateFolder, PRIVATE_FILE } from '../../stores/disk/privacy.ts';
import type { Call, Context } from '../api/call.ts';
import { parse } from '../api/fields.ts';
import type { Imported } from '../api/record-answers.ts';
import { ApiError, badField } from '../api-error.ts';
import { databaseOf, knownCustomers, noteChange } from '../customers/change.ts';
import { creditsOf } from '../customers/credits.ts';
import { checkPlan, knownLimit } from '../customers/plan-checks.ts';
import { FORMAT, type Line, lineSchema, START } from './lines.ts';
import { raiseSpent } from './spent.ts';

const LONGEST_LINE_MIB = 16;
const STORED_AT_ONCE = 2 ** 18;

export async function importFile(context: Context, { upload, actor }: Call): Promise<Imported> {
  databaseOf(context);
  await knownCustomers(context);
  const file = await openScratch(context).catch(asDiskFault);
  try {
    const counts = { read: 0, imported: 0 };
    for await (const lines of checkedLines(context, upload)) {
      counts.read += lines.length;
      await file
        .appendFile(lines.map((line) => `${JSON.stringify(line)}\n`).join(''))
        .catch(asDiskFault);
    }
    const stored = file.createReadStream({
      start: 0,
      autoClose: false,
      highWaterMark: STORED_AT_ONCE,
    });
    for await (const texts of linesIn(stored))
      counts.imported += await store(
        context,
        texts.filter(Boolean).map((text) => JSON.parse(text)),
      );
    await saveToDisk(context.store);
    await noteChange(context, actor, 'imported customers', counts);
    return counts;
  } finally {
    upload.resume();
    await file.close();
  }
}

/** It has no name once it is open, so not even a crash leaves it behind. */
async function openScratch({ folder }: Context): Promise<FileHandle> {
  if (folder) await makePrivateFolder(folder);
  const path = join(folder ?? tmpdir(), `import-${randomUUID()}`);
  const file = await open(path, 'wx+', PRIVATE_FILE);
  await rm(path);
  return file;
}

function asDiskFault({ message }: Error): never {
  throw new DiskUnavailableError(message);
}

/** Gives the whole lines of each piece that it reads. */
async function* linesIn(input: Readable): AsyncGenerator<string[]> {
  let rest = '';
  for await (const piece of input.setEncoding('utf8').iterator({ destroyOnReturn: false })) {
    const lines: string[] = piece.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop() as string;
    if (rest.length > LONGEST_LINE_MIB * 2 ** 20)
      throw new ApiError('BODY_TOO_LARGE', `A line may have up to ${LONGEST_LINE_MIB} MiB.`);
    yield lines;
  }
  yield [rest];
}

async function* checkedLines(context: Context, upload: Readable): AsyncGenerator<Line[]> {
  let [number, count] = [0, -1];
  let end: Record<string, unknown> | undefined;
  const pause = pace();
  try {
    for await (const texts of linesIn(upload)) {
      const lines: Line[] = [];
      for (const text of texts) {
        const place = `line ${++number}`;
        // This also takes off a byte order mark.
        if (text.trim() === '') continue;
        const value = objectIn(text.trim());
        if (count === -1) checkStart(value, place);
        else if (end) throw badField(place, 'comes after {"type":"end"}');
        else if (value === undefined)
          throw badField(place, 'is not JSON: the file may be cut short');
        else if (value.type === 'end') end = value;
        else lines.push(checked(context, value, `${place}: `));
        if (end === undefined) count++;
      }
      yield lines;
      await pause();
    }
  } catch (error) {
    throw upload.errored ? badField('body', 'was cut short') : error;
  }
  if (count === -1) checkStart(undefined, 'line 1');
  if (end === undefined || (end.count ?? count) !== count)
    throw badField(
      'the last line',
      'must be {"type":"end"} with the count of the records: the file may be cut short',
    );
}

function objectIn(text: string): Record<string, unknown> | undefined {
  try {
    return JSON.parse(text) ?? {};
  } catch {
    return undefined;
  }
}

function checkStart(first: Record<string, unknown> | undefined, place: string): void {
  if (first?.type !== START)
    throw badField(place, 'is not the start of a file from /api/export, which is UTF-8 text');
  if (first.format !== 1 && first.format !== FORMAT)
    throw badField(`${place}: format`, 'is from a later version of Weirgate');
}

/** Checks a line against the policy no more strictly than a start does, so a node can import its own export. */
function checked({ policy, live }: Context, value: unknown, place: string): Line {
  const line = parse(lineSchema, value, place);
  if ((line.type !== 'tenant' && line.type !== 'consumer') || !line.value) return line;
  const { plan, next, limits = {}, until = Number.POSITIVE_INFINITY } = line.value;
  checkPlan(policy, next?.plan ?? undefined, `${place}value.next.plan`);
  checkPlan(policy, plan, `${place}value.plan`, { takesNull: false });
  for (const name of until > live.map.now ? Object.keys(limits) : [])
    knownLimit(policy, name, `${place}value.limits`);
  return line;
}

/** Gives how many records were new, or newer than those stored. */
async function store(context: Context, lines: readonly Line[]): Promise<number> {
  const [entries, limitBans, rows]: [Entry[], Entry[], StoredRow[]] = [[], [], []];
  for (const line of lines) {
    if (line.type === 'spent' || line.type === 'credits-spent' || line.type === 'event') continue;
    if (line.type === 'usage')
      rows.push(...rowsOfPage(line.day, line.id, line.version, line.value));
    else if (line.type === 'hour') rows.push(withoutType(line));
    else {
      const { type, id, version, value } = line;
      const text = value ? JSON.stringify(value) : '';
      // Redis keeps a map only for as long as its entries say. Customers are for ever.
      const keepUntil = line.keepUntil || Math.ceil((value as { until?: number })?.until ?? 1);
      if (type === 'limit-ban') limitBans.push({ id, version, keepUntil, text });
      else
        entries.push({
          id: idOf(type, id),
          version,
          keepUntil: type === 'ban' ? keepUntil : 0,
          text,
        });
    }
  }
  const { database } = databaseOf(context);
  await mergeEvents(
    database,
    lines.flatMap((line) => (line.type === 'event' ? line.event : [])),
  );
  const spends = lines.flatMap((line) => (line.type === 'credits-spent' ? withoutType(line) : []));
  const merged =
    (await importSpends(context, spends)) +
    (await mergeEntries(context.live, entries)) +
    (await replicatedMapOf(context.store, 'bans').absorb(limitBans)) +
    (await mergeRows(database, rows));
  const raised = await Promise.all(
    lines.map((line) => line.type === 'spent' && raiseSpent(context, line)),
  );
  return merged + raised.filter(Boolean).length;
}

async function importSpends(context: Context, spends: readonly StoredSpend[]): Promise<number> {
  if (spends.length === 0) return 0;
  const merged = await mergeSpends(databaseOf(context).database, spends);
  const credits = creditsOf(context);
  for (const account of await credits.accountsOf([
    ...new Set(spends.map(({ customer }) => customer)),
  ])) {
    const { recorded, counted = recorded } = account;
    if (recorded > counted) await credits.recount(account, recorded - counted);
  }
  return merged;
}

const withoutType = <Each extends Line>({ type, ...record }: Each): Omit<Each, 'type'> => record;
