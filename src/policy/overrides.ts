// A request can ask an upstream to take it for another method or host than its own.
import { METHODS } from 'node:http';
import type { PolicyRequest } from './request.ts';
import { queryValues } from './sent-values.ts';

const METHOD_HEADERS = ['x-http-method-override', 'x-http-method', 'x-method-override'];

/** Its own method, and then any that it asks to be taken for. */
export function methodsOf(request: PolicyRequest): string[] {
  const asked = METHOD_HEADERS.flatMap((name) => request.headersInAnySpelling(name));
  const inQuery = /method|%/i.test(request.query) ? queryValues(request, '_method') : [];
  if (asked.length === 0 && inQuery.length === 0) return [request.method];
  const methods = itemsOf([...asked, ...inQuery]).map((method) => method.toUpperCase());
  return [...new Set([request.method, ...methods.filter((method) => METHODS.includes(method))])];
}

/** Load balancers pass a caller's X-Forwarded-Host on, and frameworks prefer it to Host. */
export function forwardedHostsOf(request: PolicyRequest): string[] {
  return itemsOf(request.headersInAnySpelling('x-forwarded-host'));
}

function itemsOf(lists: readonly string[]): string[] {
  return lists.flatMap((list) => list.match(/[^\s,]+/g) ?? []);
}
