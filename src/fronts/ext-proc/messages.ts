// Turns what Envoy says of a request into our own terms, and our headers into its changes.

import { isGrpcType } from '../../core/grpc-status.ts';
import { callerHeaders, posesAsOurs } from '../../gate/caller-headers.ts';
import { type Address, parseAddress } from '../../http/address.ts';
import { type Fields, fieldValue, type HeaderList } from '../../http/fields.ts';
import { isSoundTimeout } from '../../http/grpc.ts';
import { HOP_BY_HOP, hyphenated, valuesOfHeader } from '../../http/headers.ts';
import { isAuthority } from '../../http/target.ts';
import type { ChangedHeaders } from '../../metering/answer/metered-answer.ts';
import type { PolicyRequest, SentRequest } from '../../policy/request.ts';
import { attributeOf, type Changes, type ProcessingRequest } from './protocol.ts';

/** Stands for a caller that has no IP address, as on a Unix socket. */
const LOCAL = parseAddress('127.0.0.1') as Address;

export const pseudoHeader = (raw: readonly string[], name: string): string | undefined =>
  valuesOfHeader(raw, name)[0];

/** Undefined if Envoy was not set up to say who is calling. `fields` gains a Host. */
export function sentRequestOf(
  message: ProcessingRequest,
  raw: readonly string[],
  fields: Fields,
): SentRequest | undefined {
  const source = attributeOf(message, 'source.address');
  if (source === undefined) return undefined;
  const peer = parseAddress(source) ?? LOCAL;
  const [method = '', target = '', authority] = [
    pseudoHeader(raw, ':method'),
    pseudoHeader(raw, ':path'),
    pseudoHeader(raw, ':authority'),
  ];
  if (authority !== undefined) {
    fields.names.push('host');
    fields.rawHeaders.push('host', authority);
  }
  // After any upgrade, and after CONNECT, no limit sees what is sent.
  const opensTunnel = fields.names.includes('upgrade');
  const isGrpc = method === 'POST' && isGrpcType(fieldValue(fields, 'content-type'));
  const isSound =
    (!isGrpc || isSoundTimeout(fieldValue(fields, 'grpc-timeout'))) &&
    target.startsWith('/') &&
    isAuthority(authority ?? '') &&
    (!opensTunnel || fieldValue(fields, 'upgrade')?.toLowerCase() === 'websocket');
  return {
    method,
    target,
    authority,
    rawHeaders: fields.rawHeaders,
    peer,
    forwardedFor: withoutLastHop(fieldValue(fields, 'x-forwarded-for'), peer),
    hasBody:
      Boolean(fields.framing) && !(opensTunnel && method === 'GET' && fields.framing === 'chunked'),
    opensTunnel,
    isGrpc,
    upstreamName: attributeOf(message, 'xds.cluster_name'),
    fault: isSound ? undefined : 'BAD_REQUEST',
  };
}

/** Drops the entry that Envoy has added to X-Forwarded-For: its caller's address, or its own if the caller is on loopback. */
function withoutLastHop(chain: string | undefined, peer: Address): string | undefined {
  if (chain === undefined || chain === peer.text) return undefined;
  const last = chain.lastIndexOf(',');
  const isEnvoys =
    peer.ip.range() === 'loopback' ||
    parseAddress(chain.slice(last + 1).trim())?.text === peer.text;
  return isEnvoys ? chain.slice(0, Math.max(0, last)) || undefined : chain;
}

/** Whether a head is so near Envoy's default limits that ours may take it past them. One far above shows that they were raised. */
export function isNearHeaderLimit(raw: readonly string[]): boolean {
  const [count, kib] = [raw.length / 2, raw.reduce((sum, text) => sum + text.length, 0) / 1024];
  return (count > 90 && count < 110) || (kib > 59 && kib < 61);
}

/** Tells the upstream who is calling, in place of anything that the caller says of that itself. */
export function callerChanges(request: PolicyRequest, { names }: Fields): Changes {
  const { span } = request;
  const set = callerHeaders(request);
  if (span) for (const pair of span.headers()) set.push(...pair);
  return { set, remove: names.filter((name) => posesAsOurs(name) || span?.replaces(name)) };
}

/** The same changes, with those that keep an answer readable. */
export function withMetering(
  { set = [], remove = [] }: Changes,
  { names }: Fields,
  changed: ChangedHeaders,
): Changes {
  return {
    set: [...set, ...[...changed].flatMap(([name, value]) => (value ? [name, value] : []))],
    remove: [...remove, ...names.filter((name) => changed.has(hyphenated(name)))],
  };
}

/** The changes that make `wanted` of a response's headers. Those of the connection are Envoy's own. */
export function changesFrom(sent: Fields, wanted: HeaderList, isEdited: boolean): Changes {
  const [set, seen]: [HeaderList, string[]] = [[], []];
  for (let i = 0; i < wanted.length; i += 2) {
    const name = wanted[i] as string;
    if (seen.includes(name)) continue;
    seen.push(name);
    const value = valuesOfHeader(wanted, name).join(', ');
    if (value !== fieldValue(sent, name)) set.push(name, value);
  }
  const remove = sent.names.filter((name) => !seen.includes(name) && !HOP_BY_HOP.has(name));
  // Envoy fails an answer whose new body has another length than the one stated.
  if (isEdited) remove.push('content-length');
  return { set, remove };
}
