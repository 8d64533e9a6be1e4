// The lines of an export file, format 1. The admin port moves them a page at a time.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { z } from 'zod';
import { text } from '../../config/fields.ts';
import type { Entry } from '../../core/replicated-map.ts';
import { replicatedMapOf, saveToDisk } from '../../core/store-roles.ts';
import { idOf, partsOf } from '../../customers/records.ts';
import { parseRange } from '../../http/address.ts';
import { ApiError } from '../api-error.ts';
import type { Context, Operation } from './call.ts';
import { checkLimits, checkPlan, name, ownLimits, parse } from './input.ts';
import { type Customer, raiseSpent, spentBy } from './spent.ts';

const PAGE_BYTES = 2 ** 17;
const ABANDONED_MS = 600_000;

const count = z.int();
const plain = z.string().regex(/^\P{Cc}{1,2500}$/u);
const plan = name.transform((each) => each.toLowerCase()).optional();
const range = text((written) => parseRange(written) && written);
const page = z.strictObject({
  callers: z.array(z.tuple([z.string().nullable(), z.string().nullable()])),
  allowed: z.array(count),
  refused: z.array(count),
  tokens: z.record(z.string(), z.array(count)),
});

type EntryShape<Type extends string, Value extends z.ZodType> = {
  type: z.ZodLiteral<Type>;
  id: z.ZodType<string>;
  version: z.ZodInt;
  keepUntil: z.ZodOptional<z.ZodInt>;
  value: z.ZodOptional<Value>;
};

const entry = <Type extends string, Value extends z.ZodType>(
  type: Type,
  id: z.ZodType<string>,
  value: Value,
): z.ZodObject<EntryShape<Type, Value>, z.core.$strict> =>
  z.strictObject({
    type: z.literal(type),
    id,
    version: count.min(1),
    keepUntil: count.min(0).optional(),
    value: value.optional(),
  });

/** An entry without a value is one that was removed. */
const lineSchema = z.discriminatedUnion('type', [
  entry(
    'tenant',
    name,
    z.strictObject({ plan, limits: ownLimits.optional(), until: count.optional() }),
  ),
  entry(
    'consumer',
    name,
    z.strictObject({ tenant: name.optional(), plan, limits: ownLimits.optional() }),
  ),
  entry(
    'key',
    z.string().regex(/^[\da-f]{64}$/),
    z.strictObject({ consumer: name, createdAt: count, expiresAt: count.optional() }),
  ),
  entry(
    'ban',
    plain,
    z.strictObject({
      ip: range.optional(),
      consumer: name.optional(),
      tenant: name.optional(),
      until: count,
      reason: z.string().optional(),
    }),
  ),
  entry(
    'limit-ban',
    plain.regex(/^\["([^"\\]|\\["\\]|\\u[\da-f]{4})*","([^"\\]|\\["\\bfnrt]|\\u[\da-f]{4})*"\]$/),
    z.strictObject({ until: z.number(), retryAt: z.number(), ms: z.number() }),
  ),
  entry('usage', plain, page).extend({ day: z.iso.date(), value: page }),
  z.strictObject({
    type: z.literal('spent'),
    limit: z.string(),
    by: z.enum(['consumer', 'tenant']),
    name: z.string(),
    tokens: count.min(1),
    until: count,
  }),
]);

type Line = z.output<typeof lineSchema>;

function lineOf(
  type: string,
  id: string,
  { version, keepUntil, text }: Entry,
  day?: string,
): string {
  const head = JSON.stringify({ type, day, id, version, keepUntil: keepUntil || undefined });
  return text ? `${head.slice(0, -1)},"value":${text}}` : head;
}

/** Customers come before what they have spent, which is counted in their own numbers. */
async function* exportLines(context: Context): AsyncGenerator<string> {
  const { live, listed, store } = context;
  const bans = replicatedMapOf(store, 'bans');
  await Promise.all([live.map.remote?.catchUp(), bans.remote?.catchUp()]);
  const customers = listed.consumers().map(({ consumer = '' }): Customer => ['consumer', consumer]);
  const tenants = new Set<string | null | undefined>(
    listed.consumers().map(({ tenant }) => tenant),
  );
  for (const each of live.map.entries.values()) {
    const [kind, name] = partsOf(each.id);
    if (kind === 'done' || live.map.hasLapsed(each)) continue;
    if (each.text && kind === 'consumer') customers.push([kind, name]);
    if (each.text && kind === 'tenant') tenants.add(name);
    yield lineOf(kind, name, each);
  }
  for (const each of bans.entries.values())
    if (!bans.hasLapsed(each)) yield lineOf('limit-ban', each.id, each);
  for (const tenant of tenants) if (tenant) customers.push(['tenant', tenant]);
  for (let at = 0; at < customers.length; at += 200) {
    const spent = await Promise.all(
      customers.slice(at, at + 200).map((each) => spentBy(context, each)),
    );
    for (const each of spent.flat()) yield JSON.stringify({ type: 'spent', ...each });
    await nextTurn();
  }
}

const exportsUnderWay = new Map<string, AsyncGenerator<string>>();

/** Gives the next lines of the export that the call names, and none at its end. */
export const exportPage: Operation = async (context, { names: [id = ''], query, actor }) => {
  if (query.begin) {
    exportsUnderWay.set(id, exportLines(context));
    setTimeout(() => exportsUnderWay.delete(id), ABANDONED_MS).unref();
    context.log.info(actor, 'exporting customers');
  }
  const source = exportsUnderWay.get(id);
  if (source === undefined) throw new ApiError('NOT_READY', 'The export was interrupted.');
  const lines: string[] = [];
  for (let bytes = 0; bytes < PAGE_BYTES; ) {
    const { value } = await source.next();
    if (value === undefined) break;
    lines.push(value);
    bytes += value.length;
  }
  if (lines.length === 0) exportsUnderWay.delete(id);
  return { status: 200, value: lines };
};

/** The body is some lines with their numbers. With `check`, nothing is stored. Gives how many were news. */
export const importPage: Operation = async (context, { body, query }) => {
  const lines = (body as [number, string][]).map(([number, text]) =>
    checked(context, text, `line ${number}: `),
  );
  if (query.check) return { status: 200, value: 0 };
  const { live, store } = context;
  const groups = new Map<string, Entry[]>();
  for (const line of lines) {
    if (line.type === 'spent') continue;
    const group =
      line.type === 'usage' ? line.day : line.type === 'limit-ban' ? 'bans' : 'customers';
    const id =
      line.type === 'usage' || line.type === 'limit-ban' ? line.id : idOf(line.type, line.id);
    const keepUntil =
      line.type === 'usage' ? 0 : (line.keepUntil ?? (line.type === 'limit-ban' ? 1 : 0));
    if (!groups.has(group)) groups.set(group, []);
    groups.get(group)?.push({
      id,
      version: line.version,
      keepUntil,
      text: line.value ? JSON.stringify(line.value) : '',
    });
  }
  let news = 0;
  for (const [group, given] of groups) {
    // Of one id given twice, the later version stands.
    const entries = [
      ...new Map(
        given.sort((a, b) => a.version - b.version).map((each) => [each.id, each]),
      ).values(),
    ];
    if (group === 'customers') news += await live.map.absorb(entries);
    else if (group === 'bans') news += await replicatedMapOf(store, 'bans').absorb(entries);
  }
  const raised = await Promise.all(
    lines.map((line) => line.type === 'spent' && raiseSpent(context, line)),
  );
  await saveToDisk(store);
  return { status: 200, value: news + raised.filter(Boolean).length };
};

function checked({ policy }: Context, text: string, place: string): Line {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    throw new ApiError('BAD_REQUEST', `${place}is not JSON`);
  }
  const line = parse(lineSchema, value, place);
  if (line.type === 'tenant' || line.type === 'consumer') {
    checkPlan(policy, line.value?.plan, `${place}value.plan`);
    checkLimits(
      policy,
      line.value?.plan,
      line.value?.limits,
      ['consumer', line.type],
      `${place}value.limits`,
    );
  }
  return line;
}
