import { type Clause, type Condition, clauseCovers } from './condition.ts';
import { includes, type Pattern } from './pattern.ts';
import { escapeRegex } from './regex.ts';

export type WrittenMatch = Record<string, unknown>;

/**
 * `exact` is for conditions that lift a limit, and so may not take in one request too many. `route`
 * is for an exact route, where `/api/*` lacks `/api` and GET lacks HEAD.
 */
export type Fit = 'loose' | 'exact' | 'route';

const FIELD_ORDER = [
  'method',
  'host',
  'path',
  'header',
  'query',
  'cookie',
  'ip',
  'consumer',
  'tenant',
];
const PLAIN_PATH = /^(\/(?!\.\.?(\/|$))[\w.@-]+)*\/?$/;
const PLAIN_HOST = /^[\w.-]+$/;
const MAX_PRUNED = 200;

export const oneOrAll = <Item>(items: readonly Item[]): Item | readonly Item[] =>
  items.length === 1 ? (items[0] as Item) : items;

/** A match has one place for each field. */
export const canBeWritten = (condition: Condition): boolean =>
  new Set(condition.map(({ field }) => field)).size === condition.length;

/** Alternatives, as few and as short as they can be made. */
export function writeMatches(conditions: readonly Condition[], fit: Fit): WrittenMatch[] {
  const merged: Condition[] = [];
  for (const condition of conditions) {
    const isMerged = merged.some((other, i) => {
      const union = unionOf(other, condition);
      if (union) merged[i] = union;
      return union;
    });
    if (!isMerged) merged.push(condition);
  }
  return merged.map((condition) => writeMatch(condition, fit));
}

/** Two conditions that differ in one field are one, with a longer list. */
export function unionOf(a: Condition, b: Condition): Condition | undefined {
  const lacking = (from: Condition, other: Condition): Clause[] =>
    from.filter((one) => !other.some((two) => clauseCovers(one, two) && clauseCovers(two, one)));
  const [[mine, ...moreOfMine], [theirs, ...moreOfTheirs]] = [lacking(a, b), lacking(b, a)];
  if (!mine || mine.field !== theirs?.field) return undefined;
  if (moreOfMine.length + moreOfTheirs.length > 0) return undefined;
  const patterns = [...mine.patterns, ...theirs.patterns];
  return a.map((clause) => (clause === mine ? { field: mine.field, patterns } : clause));
}

export function writeMatch(condition: Condition, fit: Fit): WrittenMatch {
  const rank = ({ field }: Clause): number =>
    FIELD_ORDER.findIndex((name) => field.startsWith(name));
  const match: WrittenMatch = {};
  for (const clause of condition.toSorted((a, b) => rank(a) - rank(b))) {
    const [, kind = '', name] = /^([^:]*)(?::(.*))?$/s.exec(clause.field) ?? [];
    const patterns =
      clause.patterns.length > MAX_PRUNED ? clause.patterns : widest(clause.patterns, includes);
    const isAlone = condition.filter(({ field }) => field.startsWith(kind)).length === 1;
    if (name === undefined) match[kind] = gathered(writeField(kind, patterns, fit));
    else if (isAlone && patterns[0]?.kind === 'present') match[kind] = name;
    else match[kind] = { ...(match[kind] as object), [name]: gathered(patterns.map(writeValue)) };
  }
  return match;
}

/** Drops each item that another contains. Of two equal ones, the first stays. */
export function widest<Item>(
  items: readonly Item[],
  contains: (outer: Item, inner: Item) => boolean,
): Item[] {
  return items.filter(
    (inner, i) =>
      !items.some(
        (outer, j) => j !== i && contains(outer, inner) && (j < i || !contains(inner, outer)),
      ),
  );
}

type Value = string | { like: string } | { regex: string };

/** Puts all the patterns of one form under one key. */
function gathered(values: readonly Value[]): unknown {
  const distinct = <Item>(items: Item[]): Item[] => [...new Set(items)];
  const forms = (['like', 'regex'] as const).flatMap((form) => {
    const texts = values.flatMap((value) =>
      typeof value === 'object' && form in value ? Object.values(value) : [],
    );
    return texts.length > 0 ? [{ [form]: oneOrAll(distinct(texts)) }] : [];
  });
  return oneOrAll([...distinct(values.filter((value) => typeof value === 'string')), ...forms]);
}

function writeField(kind: string, patterns: readonly Pattern[], fit: Fit): Value[] {
  if (kind === 'path') return writePaths(patterns, fit);
  if (kind === 'host') return patterns.map(writeHost);
  const texts = patterns.flatMap((pattern) => ('text' in pattern ? [pattern.text] : []));
  const impliesHead = kind === 'method' && fit !== 'route' && texts.includes('GET');
  return impliesHead ? texts.filter((m) => m !== 'HEAD') : texts;
}

function writePaths(patterns: readonly Pattern[], fit: Fit): Value[] {
  const textsOf = (kind: 'is' | 'prefix'): Set<string> =>
    new Set(patterns.flatMap((pattern) => (pattern.kind === kind ? [pattern.text] : [])));
  const [wholes, starts] = [textsOf('is'), textsOf('prefix')];
  return patterns.flatMap((pattern): Value[] => {
    const isText = pattern.kind === 'is' || pattern.kind === 'prefix';
    if (!isText || !PLAIN_PATH.test(pattern.text)) return [asRegex(pattern)];
    const { text } = pattern;
    if (fit === 'route') {
      if (pattern.kind === 'is') return [text];
      return text.endsWith('/') ? [`${text}*`] : [`${text}*`, `${text}*/*`];
    }
    if (pattern.kind === 'is') return starts.has(`${text}/`) ? [] : [text];
    if (!text.endsWith('/')) return [`${text}*/*`];
    // `/api/*` matches `/api` too.
    return fit === 'loose' || wholes.has(text.slice(0, -1)) ? [`${text}*`] : [asRegex(pattern)];
  });
}

function writeHost(pattern: Pattern): Value {
  if (!('text' in pattern) || !PLAIN_HOST.test(pattern.text)) return asRegex(pattern);
  const { kind, text } = pattern;
  if (kind === 'is') return text;
  if (kind === 'prefix') return { like: `${text}*` };
  return text.startsWith('.') ? `*${text}` : { like: `*${text}` };
}

function writeValue(pattern: Pattern): Value {
  if (pattern.kind === 'present') return { like: '*' };
  if (pattern.kind !== 'is' || pattern.text.includes('*')) return asRegex(pattern);
  const { text, anyCase } = pattern;
  if (/^[\d.-]+$/.test(text)) return text;
  return anyCase ? { like: text } : asRegex(pattern);
}

function asRegex(pattern: Pattern): Value {
  const flag = 'anyCase' in pattern && pattern.anyCase ? '(?i)' : '';
  if (pattern.kind === 'regex') return { regex: flag + pattern.source };
  if (pattern.kind === 'present') return { regex: '.' };
  const start = pattern.kind === 'suffix' ? '' : '^';
  const end = pattern.kind === 'prefix' ? '' : '$';
  return { regex: flag + start + escapeRegex(pattern.text) + end };
}
