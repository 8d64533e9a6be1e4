// Servers disagree about repeated and oddly spelt fields, so each reader here gives every value
// that one of them may see. `MISSING` among them means that one may see none.

import { percentDecode } from '../core/text.ts';
import type { HeaderReader } from './headers.ts';
import { wordsOf } from './presented.ts';

export const MISSING = '';

const SCHEME_AND_KEY = /^(\S+) "?([\w.~+/-]+=*)(?:[\s,;]|"?$)/;
const COMMON_SCHEME = /^(basic|token|jwt|oauth|(api-?)?key)$/;

type Field = [name: string, value: string];

export function headerValues(request: HeaderReader, name: string): string[] {
  const values = request.headersInAnySpelling(name);
  if (request.headers(name).length === 0 || request.isForThisHop(name)) values.push(MISSING);
  if (name === 'authorization') return values.flatMap(authorizationsIn);
  // Other headers may hold commas in one value, as User-Agent does, and are left whole.
  return /api.?key$/.test(name) ? values.flatMap(apiKeysIn) : values;
}

function authorizationsIn(sent: string): string[] {
  // `bearer   x` is the same credential as `Bearer x`.
  const value = sent.replace(/^\S+\s+/, (scheme) => `${scheme.trim().toLowerCase()} `);
  if (!value.startsWith('bearer ')) return [value, ...respellingsOf(value)];
  const tokens = wordsOf(value).filter((word) => word.toLowerCase() !== 'bearer');
  return [value, ...tokens.map((token) => `bearer ${token}`)];
}

/** What is left of a credential under another scheme, for an upstream that reads it loosely. */
function respellingsOf(value: string): string[] {
  const [, scheme = '', key] = SCHEME_AND_KEY.exec(value.replace(/^bearer(?! )/i, 'bearer ')) ?? [];
  if (key === undefined) return [];
  return [`${COMMON_SCHEME.test(scheme) ? scheme : 'bearer'} ${key}`];
}

function apiKeysIn(value: string): string[] {
  return /[,"]/.test(value) ? [value, ...value.split(',').map(unquoted).filter(Boolean)] : [value];
}

export function queryValues({ query }: { query: string }, name: string): string[] {
  const readings = [query.replace(/#.*/, '')];
  // Some servers know of no fragment, and some take a semicolon for an ampersand.
  if (/[#;]/.test(query)) readings.push(query, query.replaceAll(';', '&'));
  return readings.flatMap((reading) => valuesOf([...new URLSearchParams(reading)], name));
}

export function cookieValues(request: HeaderReader, name: string): string[] {
  const pairs = request.headers('cookie').flatMap((header) => header.split(';'));
  const fields = pairs.flatMap((pair): Field[] => {
    const equals = pair.indexOf('=');
    return equals === -1 ? [] : [[pair.slice(0, equals).trim(), pair.slice(equals + 1)]];
  });
  const values = valuesOf(fields, name).map((value) => percentDecode(unquoted(value)));
  return request.isForThisHop('cookie') ? [...values, MISSING] : values;
}

const unquoted = (value: string): string => value.trim().replace(/^"(.*)"$/, '$1');

function valuesOf(fields: readonly Field[], name: string): string[] {
  const plain: string[] = [];
  const alike: string[] = [];
  const wanted = folded(name);
  for (const [sent, value] of fields) {
    if (sent === name) plain.push(value);
    else if (folded(sent) === wanted) alike.push(value);
  }
  return plain.length > 0 ? [...plain, ...alike] : [...alike, MISSING];
}

/** ASP.NET ignores letter case, PHP reads `a.b` as `a_b`, and many read `k[]` or `[k]` as `k`. */
function folded(name: string): string {
  if (/^[\w-]*$/.test(name)) return name.toLowerCase();
  return percentDecode(name)
    .trim()
    .toLowerCase()
    .replace(/\[\d*\]$/, '')
    .replace(/^\[(.*)\]$/, '$1')
    .replace(/[. ]/g, '_');
}
