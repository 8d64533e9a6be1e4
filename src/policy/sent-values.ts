// Servers disagree about repeated and oddly spelt fields, so each reader here gives every value
// that one of them may see. `undefined` among them means that one may see none.

import type { HeaderReader } from '../http/headers.ts';
import { type BodyFields, foldedFieldName, isSameName } from './body-fields.ts';
import { type Field, foldedName, unquoted } from './fields.ts';
import { type Reading, textOf } from './paths.ts';
import { hasInnerBearer, withoutBearer, wordsOf } from './presented.ts';

export type SentValue = string | undefined;

const SCHEME_AND_KEY = /^(\S+) "?([\w.~+/-]+=*)(?:[\s,;]|"?$)/;
const COMMON_SCHEME = /^(basic|token|jwt|oauth|(api-?)?key)$/;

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
  const joined = hasInnerBearer(value) ? withoutBearer(sent) : [];
  const whole = [value, ...joined.map((key) => `bearer ${key}`)];
  if (!value.startsWith('bearer ')) return [...whole, ...respellingsOf(value)];
  const tokens = [...new Set(wordsOf(value))].filter((word) => word.toLowerCase() !== 'bearer');
  return [...whole, ...tokens.map((token) => `bearer ${token}`)];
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

export function queryValues(
  { queryFields }: { queryFields: Field[][] },
  name: string,
): SentValue[] {
  return queryFields.flatMap((fields) => valuesOf(fields, name));
}

/** Rails, PHP and others let the query stand in for a field of the body. */
export function bodyValues(
  request: { body: BodyFields; queryFields: Field[][]; readings: Reading[] },
  name: string,
): SentValue[] {
  const wanted = foldedFieldName(name);
  const values = request.body.values(name);
  for (const fields of request.queryFields)
    for (const field of fields)
      if (isSameName(field.foldedAsInBody, wanted)) values.push(field.value);
  const inPath = name === 'model' ? modelsInPath(request.readings) : [];
  return inPath.length > 0 ? [...inPath, ...values.filter(Boolean)] : values;
}

export function cookieValues(
  request: HeaderReader & { cookies: Field[] },
  name: string,
): SentValue[] {
  const values = valuesOf(request.cookies, name);
  return request.isForThisHop('cookie') ? [...values, undefined] : values;
}

function valuesOf(fields: readonly Field[], name: string): SentValue[] {
  const plain: string[] = [];
  const alike: string[] = [];
  const wanted = foldedName(name);
  for (const field of fields) {
    if (field.name === name) plain.push(field.value);
    else if (isSameName(field.folded, wanted)) alike.push(field.value);
  }
  return plain.length > 0 ? [...plain, ...alike] : [...alike, undefined];
}

/** Gemini, Azure and Bedrock name the model in the path. */
function modelsInPath(readings: readonly Reading[]): string[] {
  return readings.flatMap(
    (reading) =>
      /\/(?:models\/([^/:]+):\w+$|deployments\/([^/]+)\/|model\/(.+)\/converse(?:-stream)?$)/
        .exec(textOf(reading))
        ?.slice(1)
        .filter(Boolean) ?? [],
  );
}
