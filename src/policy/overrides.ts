// A request can ask an upstream to take it for another method, host or path than its own.

import type { HeaderReader } from '../http/headers.ts';
import type { BodyFields } from './body-fields.ts';
import type { Field } from './fields.ts';
import { queryValues } from './sent-values.ts';

const METHOD_HEADERS = ['x-http-method-override', 'x-http-method', 'x-method-override'];
const TARGET_HEADERS = ['x-original-url', 'x-rewrite-url'];

/** Its own method, and then any that it asks to be taken for. */
export function methodsOf(
  own: string,
  query: string,
  request: HeaderReader & { queryFields: Field[][] },
): string[] {
  const asked = valuesOfAll(METHOD_HEADERS, request);
  const inQuery = /method|%/i.test(query)
    ? queryValues(request, METHOD_FIELD).filter((each) => each !== undefined)
    : [];
  // Django and Flask read `post` as POST.
  const capitals = own.toUpperCase();
  if (asked.length === 0 && inQuery.length === 0 && own === capitals) return [own];
  const methods = itemsOf([...asked, ...inQuery]).map((method) => method.toUpperCase());
  return [
    ...new Set([own, capitals, ...methods.filter((method) => /^[A-Z-]{1,20}$/.test(method))]),
  ];
}

export const METHOD_FIELD = '_method';
/** What Rails, Laravel and others let a form stand for. */
export const FORM_METHODS: readonly string[] = ['PUT', 'PATCH', 'DELETE'];

export function isForm(request: HeaderReader): boolean {
  const types = request.headers('content-type');
  return types.length === 0 || types.some((type) => /^$|urlencoded|^multipart\//i.test(type));
}

/** A form that could not be read may ask for any. */
export function methodsInForm(body: BodyFields): readonly string[] {
  const asked = body.values(METHOD_FIELD).map((value) => value?.trim().toUpperCase());
  return FORM_METHODS.filter((method) => !body.knows(METHOD_FIELD) || asked.includes(method));
}

/** Load balancers pass a caller's X-Forwarded-Host on, and frameworks prefer it to Host. */
export function forwardedHostsOf(request: HeaderReader): string[] {
  const lists = request.headersInAnySpelling('x-forwarded-host');
  const elements = request.headers('forwarded');
  if (lists.length === 0 && elements.length === 0) return [];
  const named = elements.join().matchAll(/(?:^|[\s;,])host\s*=\s*"?([^\s";,]+)/gi);
  return [...itemsOf(lists), ...Array.from(named, ([, host]) => host as string)];
}

/** Load balancers pass these on too, and some frameworks serve them in place of the real path. */
export function askedTargetsOf(request: HeaderReader): string[] {
  return valuesOfAll(TARGET_HEADERS, request).map((url) => url.replace(/^https?:\/\/[^/]*/i, ''));
}

/** `flatMap` would take several times as long, on a path that most requests take. */
function valuesOfAll(names: readonly string[], request: HeaderReader): string[] {
  const values: string[] = [];
  for (const name of names)
    for (const value of request.headersInAnySpelling(name)) values.push(value);
  return values;
}

function itemsOf(lists: readonly string[]): string[] {
  return lists.flatMap((list) => list.match(/[^\s,]+/g) ?? []);
}
