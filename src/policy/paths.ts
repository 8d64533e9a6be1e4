import { fromWire, percentDecode } from '../core/text.ts';
import { globTest, type TextPattern } from './patterns.ts';

/** A path as its segments, in lower case, without empty ones. */
export type Reading = readonly string[];

type SegmentTest = (segment: string) => boolean;

export interface PathPattern {
  /** As written, less doubled and trailing slashes, in lower case. */
  readonly text: string;
  /** Its segments as a reading has them. One that starts with `:` stands for any. */
  readonly segments: Reading;
  /** Whether it ends in `*`, which is not among the segments. */
  readonly hasRest: boolean;
  /** For each segment of a reading. */
  readonly tests: readonly SegmentTest[];
  /** For a path as it was sent, to the letter. */
  testPlainly(path: string): boolean;
  /** Set for `{ like }` and `{ regex }`, which have no segments. It takes a reading as text. */
  readonly testWhole?: (path: string) => boolean;
}

// Anything that servers disagree about: escapes, parameters, backslashes, doubled slashes, dots.
const UNUSUAL = /[%;\\#\u0080-\uffff]|\/\/|\/\.\.?(\/|$)/;

const isAny: SegmentTest = (segment) => segment !== '';
export const isWild = (segment: string): boolean =>
  segment.startsWith(':') || segment.includes('*');

/** With `isLiteral`, `*` and `:` stand for themselves. */
export function parsePathPattern(text: string, isLiteral = false): PathPattern {
  if (!text.startsWith('/') && (isLiteral || text !== '*')) {
    throw new RangeError(`"${text}" must start with a slash, as in /${text}`);
  }
  const written = text.split('/').slice(1);
  const hasRest = !isLiteral && (text === '*' || written.at(-1) === '*');
  if (hasRest) written.pop();
  for (const segment of written) checkSegment(segment, text, isLiteral);
  const kept = written.filter(Boolean);
  const segments = kept.map((segment) => percentDecode(segment).toLowerCase());
  const testOf = (segment: string, spelling: string): SegmentTest => {
    if (isLiteral || !isWild(segment)) return (sent) => sent === spelling;
    return segment.startsWith(':') || segment === '*' ? isAny : globTest(spelling);
  };
  const plainTests = written.map((segment) => testOf(segment, segment));
  return {
    text: `/${[...segments, ...(hasRest ? ['*'] : [])].join('/')}`,
    segments,
    hasRest,
    tests: kept.map((segment, i) => testOf(segment, segments[i] as string)),
    // One segment more than the pattern has is enough to tell that a path is too long for it.
    testPlainly: (path) => fits(plainTests, hasRest, path.split('/', written.length + 2).slice(1)),
  };
}

/** A pattern of whole paths. `anyCase` is the same one, for readings, which are in lower case. */
export function wholePathPattern(pattern: TextPattern, anyCase: TextPattern): PathPattern {
  return {
    text: pattern.text,
    segments: [],
    hasRest: true,
    tests: [],
    testPlainly: (path) => pattern.test(path),
    testWhole: (path) => anyCase.test(path),
  };
}

function checkSegment(segment: string, path: string, isLiteral: boolean): void {
  const refuse = (advice: string): never => {
    throw new RangeError(`"${path}": ${advice}`);
  };
  if (/[?#]/.test(segment)) refuse('a path has no query or fragment: remove it');
  if (segment === '.' || segment === '..') refuse('write the path without . or .. segments');
  if (isLiteral) return;
  if (segment.includes('**'))
    refuse('* stays within a segment: end the path with /*, or use { like }');
  if (/^\{.*\}$/.test(segment)) refuse(`write :${segment.slice(1, -1)} for any one segment`);
  if (/^:(?![\w-]+$)/.test(segment)) refuse(':name stands for a whole segment, and is one word');
}

function fits(tests: readonly SegmentTest[], hasRest: boolean, segments: Reading): boolean {
  if (hasRest ? segments.length < tests.length : segments.length !== tests.length) return false;
  return tests.every((test, i) => test(segments[i] as string));
}

export const textOf = (reading: Reading): string => `/${reading.join('/')}`;

export function matchesReading(
  { tests, hasRest, testWhole }: PathPattern,
  reading: Reading,
): boolean {
  if (testWhole === undefined) return fits(tests, hasRest, reading);
  const path = textOf(reading);
  return testWhole(path) || (reading.length > 0 && testWhole(`${path}/`));
}

/** Whether every server reads a path the same way. */
export const isPlain = (path: string): boolean => !UNUSUAL.test(path);

/** Matches only a plain path, letter for letter. */
export function matchesPlainly(pattern: PathPattern, path: string): boolean {
  return isPlain(path) && pattern.testPlainly(path);
}

/**
 * Every way in which an upstream may read a path, the most thorough first. No one reading will do:
 * to one server `/users/a%2Fb` is `/users/:id`, and to another `/a%2F..%2Flogin` is `/login`.
 */
export function readingsOf(path: string): Reading[] {
  if (!UNUSUAL.test(path)) return [segmentsOf(path.toLowerCase())];

  // A target's bytes arrive as Latin-1, and a path is UTF-8.
  const text = fromWire(path).replace(/#.*/, '');
  let spellings = [text];
  if (HOST.test(text)) spellings.push(text.replace(HOST, ''));
  for (const [sign, replacement] of CLEANUPS) {
    const cleaned = spellings.flatMap((spelling) => [
      spelling.replace(sign, replacement),
      spelling,
    ]);
    spellings = [...new Set(cleaned)];
  }
  const readings = spellings.flatMap((spelling) => {
    const segments = percentDecode(spelling.replace(/%2f/gi, '%252f')).toLowerCase().split('/');
    const merged = segments.filter(Boolean);
    if (!merged.some(isDots)) return [merged];
    return [withoutDots(merged), withoutDots(segments).filter(Boolean), merged];
  });
  return EARLY_END.test(path) ? [...readings, ...readings.flatMap(withEarlyEnd)] : readings;
}

/**
 * A server in C ends a path at a NUL. In nginx, Python and Java, `$` also matches before a final
 * line end, so `^/login$` takes `/login%0A`.
 */
function withEarlyEnd(reading: Reading): Reading[] {
  const path = textOf(reading);
  const end = path.search(/\0|\r?\n$|\r$/);
  return end === -1 ? [] : [segmentsOf(path.slice(0, end))];
}

/** The most spellings that `readingsOf` would go through. Each step that applies doubles them. */
export function mostSpellingsOf(path: string): number {
  const steps = CLEANUPS.filter(([sign]) => path.search(sign) !== -1).length;
  return 2 ** (steps + Number(HOST.test(path)) + Number(EARLY_END.test(path)));
}

/** This is quicker than `split` and `filter`. */
function segmentsOf(path: string): string[] {
  const segments: string[] = [];
  for (let start = 0, end = 0; start < path.length; start = end + 1) {
    end = path.indexOf('/', start);
    if (end === -1) end = path.length;
    if (end > start) segments.push(path.slice(start, end));
  }
  return segments;
}

/** Steps that some servers take before they split a path, and others do not. */
const CLEANUPS: [sign: RegExp, replacement: string][] = [
  [/%2f/gi, '/'],
  [/%5c/gi, '/'],
  [/\\/g, '/'],
  [/;[^/]*/g, ''],
];

// `new URL(path, base)` takes what follows two slashes for a host.
const HOST = /^[/\\]{2,}[^/\\]*/;
const EARLY_END = /%0[0ad]/i;

const isDots = (segment: string): boolean => segment === '.' || segment === '..';

function withoutDots(segments: string[]): string[] {
  const kept: string[] = [];
  for (const segment of segments) {
    if (segment === '..') kept.pop();
    else if (segment !== '.') kept.push(segment);
  }
  return kept;
}

/** The same path without a format suffix: to Rails and others, `/login.json` is `/login`. */
export function withoutSuffix(reading: Reading): Reading[] {
  const last = reading.at(-1) ?? '';
  if (!last.includes('.')) return [];
  const cuts = [...new Set([last.lastIndexOf('.'), last.indexOf('.')])].filter((cut) => cut > 0);
  return cuts.map((cut) => [...reading.slice(0, -1), last.slice(0, cut)]);
}

const FORMAT = /^\.(json|xml|html?|js|csv|te?xt|ya?ml|rss|atom|pdf|turbo_stream)$/;
const NUMBER_OR_UUID = /^(\d+|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})$/;

/** Whether what follows `stem` in a segment is a format. In `ann.lee` and `1.2` it is part of a name. */
export function isFormatAfter(stem: string, segment: string): boolean {
  const suffix = segment.slice(stem.length);
  return FORMAT.test(suffix) || (NUMBER_OR_UUID.test(stem) && /^\.[a-z][^.]*$/.test(suffix));
}
