import type { IncomingHttpHeaders } from 'node:http2';
import type { Address } from '../../http/address.ts';
import { type Fields, fieldValue } from '../../http/fields.ts';
import type { HttpRequest } from '../../http/request.ts';
import { sentRequestOf } from '../sent-request.ts';

// HTTP/2 can carry bytes that would end a line of HTTP/1.1. Node checks for those too, but nothing here relies on that.
const TOKEN = /^[!#$%&'*+.^_`|~\w-]+$/;
const PATH = /^\/[!-~]*$/;
const VALUE = /^(?![\t ])[\t -~\x80-\xff]*(?<![\t ])$/;

/** It has a fault wherever the same request over HTTP/1.1 would. `fields` gains a Host, if it has none. */
export function streamRequestOf(
  headers: IncomingHttpHeaders,
  fields: Fields,
  peer: Address,
): HttpRequest {
  const { ':method': method = '', ':path': url = '', ':authority': authority } = headers;
  const { names, rawHeaders } = fields;
  const host = fieldValue(fields, 'host');
  if (host === undefined && authority !== undefined) {
    names.push('host');
    rawHeaders.push('host', authority);
  }
  let isSound = TOKEN.test(method) && PATH.test(url);
  isSound &&=
    host === undefined || authority === undefined || host.toLowerCase() === authority.toLowerCase();
  for (let i = 0; isSound && i < names.length; i++)
    isSound = TOKEN.test(names[i] as string) && VALUE.test(rawHeaders[2 * i + 1] as string);
  const request = sentRequestOf({ method, url, fields, isLegacy: false }, peer);
  if (!isSound) return { ...request, fault: 'BAD_REQUEST' };
  // Its messages are no body that a limit could read, and their stream may have no end.
  return request.isGrpc ? { ...request, hasBody: false } : request;
}
