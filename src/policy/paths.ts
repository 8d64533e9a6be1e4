import { fromWire, percentDecode } from '../core/text.ts';

/** A path as its segments, in lower case, without empty ones. */
export type Reading = readonly string[];

export interface PathPattern {
  /** As written, less doubled and trailing slashes, in lower case. */
  readonly text: string;
  /** As written. A segment that starts with `:` stands for any one. */
  readonly written: readonly string[];
  /** The same, as a reading. */
  readonly segments: Reading;
  /** Whether it ends in `*`, which is not among the segments. */
  readonly hasRest: boolean;
}

// Anything that servers disagree about: escapes, parameters, backslashes, doubled slashes, dots.
const UNUSUAL = /[%;\\#\u0080-\uffff]|\/\/|\/\.\.?(\/|$)/;

export function parsePathPattern(text: string): PathPattern {
  if (!text.startsWith('/') && text !== '*') {
    throw new RangeError(`"${text}" must start with a slash, as in /${text}`);
  }
  const written = text.split('/').slice(1);
  const hasRest = text === '*' || written.at(-1) === '*';
  if (hasRest) written.pop();
  for (const segment of written) checkSegment(segment, text);
  const segments = written.filter(Boolean).map((segment) => percentDecode(segment).toLowerCase());
  return {
    text: `/${[...segments, ...(hasRest ? ['*'] : [])].join('/')}`,
    written,
    segments,
    hasRest,
  };
}

function checkSegment(segment: string, path: string): void {
  const refuse = (mend: string): never => {
    throw new RangeError(`"${path}": ${mend}`);
  };
  if (segment.includes('*'))
    refuse('* can only be the whole last segment; :name is any one segment');
  if (/[?#]/.test(segment)) refuse('a path has no query or fragment: remove it');
  if (/^\{.*\}$/.test(segment)) refuse(`write :${segment.slice(1, -1)} for any one segment`);
  if (/^:(?![\w-]+$)/.test(segment)) refuse(':name stands for a whole segment, and is one word');
  if (segment === '.' || segment === '..') refuse('write the path without . or .. segments');
}

export function matchesReading({ segments, hasRest }: PathPattern, reading: Reading): boolean {
  if (hasRest ? reading.length < segments.length : reading.length !== segments.length) return false;
  return segments.every((segment, i) => segment === reading[i] || segment.startsWith(':'));
}

/** Matches only a path that every server reads the same way, letter for letter. */
export function matchesPlainly({ written, hasRest }: PathPattern, path: string): boolean {
  if (UNUSUAL.test(path)) return false;
  const sent = path.split('/').slice(1);
  if (hasRest ? sent.length < written.length : sent.length !== written.length) return false;
  return written.every((segment, i) => (segment.startsWith(':') ? sent[i] : segment === sent[i]));
}

/**
 * Every way in which an upstream may read a path, the most thorough first. No one reading will do:
 * to one server `/users/a%2Fb` is `/users/:id`, and to another `/a%2F..%2Flogin` is `/login`.
 */
export function readingsOf(path: string): Reading[] {
  if (!UNUSUAL.test(path)) return [segmentsOf(path.toLowerCase())];

  // A target's bytes arrive as Latin-1, and a path is UTF-8.
  const text = fromWire(path).replace(/#.*/, '');
  // `new URL(path, base)` takes what follows two slashes for a host.
  const withoutHost = text.replace(/^[/\\]{2,}[^/\\]*/, '');
  let spellings = new Set([text, withoutHost]);
  for (const clean of CLEANUPS) {
    spellings = new Set([...spellings].flatMap((spelling) => [clean(spelling), spelling]));
  }
  return [...spellings].flatMap((spelling) => {
    const segments = percentDecode(spelling.replace(/%2f/gi, '%252f')).toLowerCase().split('/');
    const merged = segments.filter(Boolean);
    if (!merged.some(isDots)) return [merged];
    return [withoutDots(merged), withoutDots(segments).filter(Boolean), merged];
  });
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
const CLEANUPS: ((path: string) => string)[] = [
  (path) => path.replace(/%2f/gi, '/'),
  (path) => path.replace(/%5c/gi, '/'),
  (path) => path.replaceAll('\\', '/'),
  (path) => path.replace(/;[^/]*/g, ''),
];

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
