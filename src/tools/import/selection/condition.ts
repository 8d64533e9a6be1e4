import { includes, intersection, is, mayMeet, narrowerOf, type Pattern } from './pattern.ts';

type Named = `${'header' | 'query' | 'cookie'}:${string}`;
export type Field = 'method' | 'host' | 'path' | 'ip' | 'consumer' | 'tenant' | 'caller' | Named;

/** Holds when the field has a value in any of the patterns. */
export interface Clause {
  readonly field: Field;
  readonly patterns: readonly Pattern[];
}

/** Holds when all of its clauses do. */
export type Condition = readonly Clause[];

export const ALWAYS: Condition = [];

export function where(field: Field, patterns: readonly Pattern[]): Condition {
  const isEveryPath = (each: Pattern): boolean => each.kind === 'prefix' && /^\/?$/.test(each.text);
  return field === 'path' && patterns.some(isEveryPath) ? ALWAYS : [{ field, patterns }];
}

export const methodIn = (methods: readonly string[]): Condition =>
  where(
    'method',
    [...new Set(methods)].map((method) => is(method)),
  );

export class TooComplexError extends Error {}

// Conditions are compared in pairs and threes, so a file of modest size could take hours.
const MAX_COMPARISONS = 100_000_000;
let comparisons = 0;

export function resetComparisons(): void {
  comparisons = 0;
}

function spend(count: number): void {
  comparisons += count;
  if (comparisons > MAX_COMPARISONS) throw new TooComplexError();
}

export function clauseCovers(wide: Clause, narrow: Clause): boolean {
  if (wide.field !== narrow.field) return false;
  if (wide.patterns === narrow.patterns) return true;
  return narrow.patterns.every((inner) => {
    spend(wide.patterns.length);
    return wide.patterns.some((outer) => includes(outer, inner));
  });
}

function clausesMayMeet(a: Clause, b: Clause): boolean {
  if (a.field !== b.field || a.patterns === b.patterns) return true;
  return a.patterns.some((one) => {
    spend(b.patterns.length);
    return b.patterns.some((other) => mayMeet(one, other));
  });
}

/** Whether `wide` is sure to hold whenever `narrow` does. */
export function covers(wide: Condition, narrow: Condition): boolean {
  spend(1);
  return wide.every((outer) => narrow.some((inner) => clauseCovers(outer, inner)));
}

export function mayOverlap(a: Condition, b: Condition): boolean {
  spend(1);
  return a.every((one) => b.every((other) => clausesMayMeet(one, other)));
}

/** Of two conditions that may overlap. A field keeps two clauses unless one of them says it all. */
export const both = (a: Condition, b: Condition): Condition => combined(a, b, narrowerOf);

/** The same with one clause for each field, as far as new patterns can do that. */
export const compacted = (condition: Condition): Condition => combined([], condition, intersection);

type Meet = (a: Pattern, b: Pattern) => Pattern | undefined;

function combined(a: Condition, b: Condition, meet: Meet): Condition {
  const clauses = [...a];
  for (const clause of b) {
    const isJoined = clauses.some((other, i) => {
      const joined = other.field === clause.field && join(other, clause, meet);
      if (joined) clauses[i] = joined;
      return joined;
    });
    if (!isJoined) clauses.push(clause);
  }
  return clauses;
}

function join(a: Clause, b: Clause, meet: Meet): Clause | undefined {
  if (clauseCovers(a, b)) return b;
  if (clauseCovers(b, a)) return a;
  spend(a.patterns.length * b.patterns.length);
  const patterns = a.patterns.flatMap((one) =>
    b.patterns.filter((other) => mayMeet(one, other)).map((other) => meet(one, other)),
  );
  return patterns.every((each) => each !== undefined) ? { field: a.field, patterns } : undefined;
}
