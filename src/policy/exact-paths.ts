// Paths as a route with `exact` reads them: resolved, with their capitals and any trailing slash.

import { fromWire, percentDecode } from '../core/text.ts';
import { isPlain, type PathPattern } from './paths.ts';

const ESCAPED_SLASH = /%2f/gi;

/**
 * There are several where servers disagree: nginx takes `%2F` for a slash and Kong does not, and
 * the `$` of PCRE matches before a final line feed.
 */
export function resolvedPaths(path: string): string[] {
  if (isPlain(path)) return [path];
  const text = fromWire(path).replace(/#.*/, '');
  const spellings = new Set([text, text.replace(ESCAPED_SLASH, '%252F')]);
  return [...spellings]
    .map((spelling) => withoutDetours(percentDecode(spelling)))
    .flatMap((each) => (each.endsWith('\n') ? [each, each.slice(0, -1)] : each));
}

/** Merges doubled slashes, and follows `.` and `..`. */
function withoutDetours(path: string): string {
  const kept: string[] = [];
  for (const segment of path.split('/')) {
    if (segment === '..') kept.pop();
    else if (segment !== '.' && segment !== '') kept.push(segment);
  }
  if (/\/\.{0,2}$/.test(path)) kept.push('');
  return `/${kept.join('/')}`;
}

/** Here `/api/*` needs the slash after `/api`. */
export function matchesExactly(pattern: PathPattern, resolved: string): boolean {
  const { testWhole, testPlainly, hasRest, segments } = pattern;
  if (testWhole) return testPlainly(resolved);
  const withRest = segments.length + 2;
  if (hasRest && resolved.split('/', withRest).length < withRest) return false;
  // A pattern may be written with escapes, as in /caf%C3%A9.
  return testPlainly(resolved) || testPlainly(encodeURI(resolved.toWellFormed()));
}
