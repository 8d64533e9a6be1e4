// Servers disagree about repeated and oddly spelt fields, so each reader here gives every value
// that one of them may see. `undefined` among them means that one may see none.

import { percentDecode } from '../core/text.ts';
import { type BodyFields, foldedFieldName } from './body-fields.ts';
import type { HeaderReader } from './headers.ts';
import { type Reading, textOf } from './paths.ts';
import { wordsOf } from './presented.ts';

export type SentValue = string | undefined;

const SCHEME_AND_KEY = /^(\S+) "?([\w.~+/-]+=*)(?:[\s,;]|"?$)/;
const COMMON_SCHEME = /^(basic|token|jwt|oauth|(api-?)?key)$/;

export type Field = [name: string, value: string];

export function headerValues(request: HeaderReader, name: string): string[] {
  const values = request.headersInAnySpelling(name);
  // As a key, an empty value is no value.
  if (request.headers(name).length === 0 || request.isForThisHop(name)) values.push('');
  if (name === 'authorization') return values.flatMap(authorizationsIn);
  // Other headers may hold commas in one value, as User-Agent does, and are left whole.
  return /api.?key$/.test(name) ? values.flatMap(apiKeysIn) : values;
}

/** `bearer   x` is the same credential as `Bearer x`. */
export const usualAuthorization = (sent: string): string =>
  sent.replace(/^\S+\s+/, (scheme) => `${scheme.trim().toLowerCase()} `);

function authorizationsIn(sent: string): string[] {
  const value = usualAuthorization(sent);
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

/** The fields of a query, in each way that it may be split. */
export function queryFieldsOf(query: string): Field[][] {
  const readings = [query.replace(/#.*/, '')];
  // Some servers know of no fragment, and some take a semicolon for an ampersand.
  if (/[#;]/.test(query)) readings.push(query, query.replaceAll(';', '&'));
  return readings.map((reading) => [...new URLSearchParams(reading)]);
}

export function queryValues(
  { queryFields }: { queryFields: Field[][] },
  name: string,
): SentValue[] {
  return queryFields.flatMap((fields) => valuesOf(fields, name));
}

/** Rails, PHP and others let the query stand in for a field of the body. */
export function bodyValues(
  {
    body,
    queryFields,
    readings,
  }: { body: BodyFields; queryFields: Field[][]; readings: Reading[] },
  name: string,
): SentValue[] {
  const wanted = foldedFieldName(name);
  const inQuery = queryFields.flat().filter(([sent]) => foldedFieldName(sent) === wanted);
  const values = [...body.values(name), ...inQuery.map(([, value]) => value)];
  const inPath = name === 'model' ? modelsInPath(readings) : [];
  return inPath.length > 0 ? [...inPath, ...values.filter(Boolean)] : values;
}

export function cookieValues(request: HeaderReader, name: string): SentValue[] {
  const pairs = request.headers('cookie').flatMap((header) => header.split(';'));
  const fields = pairs.flatMap((pair): Field[] => {
    const equals = pair.indexOf('=');
    return equals === -1 ? [] : [[pair.slice(0, equals).trim(), pair.slice(equals + 1)]];
  });
  const values = valuesOf(fields, name).map((value) => value && percentDecode(unquoted(value)));
  return request.isForThisHop('cookie') ? [...values, undefined] : values;
}

const unquoted = (value: string): string => value.trim().replace(/^"(.*)"$/, '$1');

function valuesOf(fields: readonly Field[], name: string): SentValue[] {
  const plain: string[] = [];
  const alike: string[] = [];
  const wanted = folded(name);
  for (const [sent, value] of fields) {
    if (sent === name) plain.push(value);
    else if (folded(sent) === wanted) alike.push(value);
  }
  return plain.length > 0 ? [...plain, ...alike] : [...alike, undefined];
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

/** Gemini and Azure name the model in the path. */
function modelsInPath(readings: readonly Reading[]): string[] {
  return readings.flatMap(
    (reading) =>
      /\/(?:models\/([^/:]+):\w+$|deployments\/([^/]+)\/)/
        .exec(textOf(reading))
        ?.slice(1)
        .filter(Boolean) ?? [],
  );
}
