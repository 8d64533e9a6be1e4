// Usage as it is stored: a row for each caller and hour.

import { sha256Hex } from '#sha256';
import { DAY_MS, HOUR_MS } from '../../core/clock.ts';
import { forEachPaced } from '../../core/pace.ts';
import { firstAbove } from '../../core/search.ts';
import { utf8Of } from '../../core/text.ts';

export const KEPT_DAYS = 400;
const LONGEST_NAME = 200;
const ROWS_PER_RANGE = 128;

/**
 * Joins the names in a stored key, and sorts before anything that a name can have. It must be above \x05:
 * LMDB's keys escape the lowest bytes only while they are short, so a prefix would miss the long ones.
 */
export const SEPARATOR = '\x1f';

export interface Totals {
  allowed: number;
  refused: number;
  /** By the limit's name. */
  readonly tokens: Record<string, number>;
}

export interface UsageRow extends Totals {
  /** Its start, in epoch milliseconds. An hour in which a billing period ends has a second row from then. */
  readonly hour: number;
  /** Empty for a caller who has none. */
  readonly tenant: string;
  readonly consumer: string;
}

/** A row with the name of whoever counted it, so that importing it again replaces it and adds nothing. */
export interface StoredRow extends UsageRow {
  /** Empty for this database's own count. Otherwise another database's id, or the id of a page of usage from version 0.1. */
  readonly origin: string;
  /** Of two rows from another origin, the higher version stands. Of two of our own, the larger count does. */
  readonly version: number;
}

let lastTime: [epochMs: number, text: string] = [0, new Date(0).toISOString()];

/** Rows come in long runs of one hour, and writing a date is slow. */
function textOf(epochMs: number): string {
  if (epochMs !== lastTime[0]) lastTime = [epochMs, new Date(epochMs).toISOString()];
  return lastTime[1];
}

export const dayOf = (epochMs: number): string => textOf(epochMs).slice(0, 10);

export function* daysBetween(from: string, to: string): Generator<string> {
  for (let at = Date.parse(from); at <= Date.parse(to); at += DAY_MS) yield dayOf(at);
}

// A limit may be called `constructor`, so tokens inherit nothing. With no prototype at all, V8 would keep them as slow hash tables.
const NOTHING = Object.create(null);

export const noTotals = (): Totals => ({ allowed: 0, refused: 0, tokens: Object.create(NOTHING) });

export function addTotals<Sum extends Totals>(sum: Sum, { allowed, refused, tokens }: Totals): Sum {
  sum.allowed += allowed;
  sum.refused += refused;
  for (const limit in tokens)
    sum.tokens[limit] = (sum.tokens[limit] ?? 0) + (tokens[limit] as number);
  return sum;
}

/** Sorts as rows are stored. No name has the separator. */
export const placeOf = ({ hour, tenant, consumer }: UsageRow, origin = ''): string =>
  `${dayOf(hour)}/${tenant}${SEPARATOR}${consumer}${SEPARATOR}${textOf(hour).slice(11, hour % HOUR_MS === 0 ? 13 : 23)}${origin}`;

/** One row of our own for each caller and hour, in an order that every node shares, so that their transactions cannot deadlock. */
export function summed(rows: readonly UsageRow[]): StoredRow[] {
  const sums = new Map<string, StoredRow>();
  for (const row of rows) {
    const { hour, tenant, consumer } = row;
    const place = `${hour}${SEPARATOR}${tenant}${SEPARATOR}${consumer}`;
    const { allowed, refused, tokens } = addTotals(sums.get(place) ?? noTotals(), row);
    sums.set(place, { hour, tenant, consumer, allowed, refused, tokens, origin: '', version: 0 });
  }
  return [...sums.keys()].sort().map((place) => sums.get(place) as StoredRow);
}

/**
 * Puts rows beside those that are stored near them. A database rewrites a whole page to change one
 * row, so a scattered batch writes far more. A full sort would hold up the event loop.
 */
export async function groupedByCaller(rows: readonly UsageRow[]): Promise<UsageRow[]> {
  const callerOf = ({ tenant, consumer }: UsageRow): string => `${tenant}${SEPARATOR}${consumer}`;
  const bounds = rows
    .filter((_, i) => i % ROWS_PER_RANGE === 0)
    .map(callerOf)
    .sort();
  const ranges = Array.from({ length: bounds.length + 1 }, (): UsageRow[] => []);
  await forEachPaced(rows, (row) => ranges[firstAbove(bounds, callerOf(row))]?.push(row));
  return ranges.flat();
}

/** The limits that charged tokens on each day, in an order that every node shares. */
export function limitsUsedIn(rows: readonly UsageRow[]): { day: string; name: string }[] {
  const byDay = new Map<number, Set<string>>();
  for (const { hour, tokens } of rows) {
    const day = hour - (hour % DAY_MS);
    const names = byDay.get(day) ?? new Set();
    byDay.set(day, names);
    for (const name in tokens) names.add(name);
  }
  return [...byDay]
    .sort(([a], [b]) => a - b)
    .flatMap(([day, names]) => [...names].sort().map((name) => ({ day: dayOf(day), name })));
}

/** A token may name any tenant. One that no database could store or index keeps its start, and gains a hash. */
export function storableName(name: string | null | undefined): string {
  if (name === undefined || name === null) return '';
  if (name.length <= LONGEST_NAME && !/[\p{Cc}\p{Cs}]/u.test(name)) return name;
  const start = name.slice(0, LONGEST_NAME - 20).replace(/[\p{Cc}\p{Cs}]/gu, '\ufffd');
  return `${start}…${sha256Hex(utf8Of(JSON.stringify(name))).slice(0, 16)}`;
}
