import { callerHeaders, posesAsOurs } from '../../gate/caller-headers.ts';
import { fieldValue } from '../../http/fields.ts';
import { HOP_BY_HOP, hyphenated } from '../../http/headers.ts';
import { forwardsLeft, viaAfter } from '../../http/hops.ts';
import { namedIn } from '../../http/response-headers.ts';
import type { ChangedHeaders } from '../../metering/answer/metered-answer.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import type { KeyPlace } from '../../policy/key-places.ts';
import type { Destination } from '../../policy/routes.ts';
import type { Incoming } from '../../transport/incoming.ts';

/** The gateway writes these itself, or answers them. */
const NOT_COPIED = new Set([
  ...HOP_BY_HOP,
  'host',
  'expect',
  'via',
  'x-forwarded-for',
  'x-forwarded-host',
  'x-forwarded-proto',
]);

// Some servers read `_` or `.` in a name as a hyphen, and some serve X-Original-URL for the path.
const FORWARDING = /^(x[-_.](forwarded[-_.]|real[-_.]ip$|(original|rewrite)[-_.]url$)|forwarded$)/;
const OTHER_PATH = /^x[-_.](original|rewrite)[-_.]url$/;
const FRAMING = /^(content[-_.]+length|transfer[-_.]+encoding)$/;

/** What an untrusted peer says about earlier hops is dropped, so that an upstream can rely on it. */
export function requestHeaders(
  { fields, isSecure, version }: Incoming,
  { request, policy, destination }: Evaluation,
  changed?: ChangedHeaders,
): string[] {
  const { upstream, isRewritten } = destination as Destination;
  const { rawHeaders, names } = fields;
  const { peer, authority, forwardedFor } = request.sent;
  const trusted = request.isFromProxy();
  const named = namedIn(fields);
  const { span } = request;
  const forwards = forwardsLeft(request.sent);
  const headers: string[] = [];
  for (let i = 0; i < names.length; i++) {
    const name = names[i] as string;
    if (NOT_COPIED.has(name) || named?.has(name) || FRAMING.test(name) || posesAsOurs(name))
      continue;
    if (span?.replaces(name) || (forwards && name === 'max-forwards')) continue;
    if (trusted ? isRewritten && OTHER_PATH.test(name) : FORWARDING.test(name)) continue;
    if (!trusted && policy.addressHeader && hyphenated(name) === hyphenated(policy.addressHeader))
      continue;
    if (upstream.replaced?.has(hyphenated(name)) || changed?.has(hyphenated(name))) continue;
    if (
      upstream.addsCredential &&
      policy.apiKeyIn.some((place) => hyphenated(place.name) === hyphenated(name))
    )
      continue;
    headers.push(rawHeaders[2 * i] as string, rawHeaders[2 * i + 1] as string);
  }

  const chain = trusted && forwardedFor ? `${forwardedFor}, ${peer.text}` : peer.text;
  const host = (trusted && fieldValue(fields, 'x-forwarded-host')) || authority;
  const ownProtocol = isSecure ? 'https' : 'http';
  const protocol = (trusted && fieldValue(fields, 'x-forwarded-proto')) || ownProtocol;
  headers.push('x-forwarded-for', chain, 'x-forwarded-proto', protocol);
  if (host) headers.push('x-forwarded-host', host);
  const add = (name: string, value: string | undefined): void => {
    if (value && !upstream.replaced?.has(name)) headers.push(name, value);
  };
  add('via', viaAfter(named?.has('via') ? undefined : fieldValue(fields, 'via'), version));
  if (forwards) add('max-forwards', `${forwards - 1}`);
  if (changed) for (const [name, value] of changed) add(name, value);
  if (span) for (const [name, value] of span.headers()) add(name, value);
  for (const text of callerHeaders(request)) headers.push(text);
  for (const text of upstream.headers) headers.push(text);
  return headers;
}

/** A target without the parameters that may hold the caller's API key. */
export function withoutKeys(target: string, places: readonly KeyPlace[]): string {
  const names = places.filter(({ kind }) => kind === 'query').map(({ name }) => name);
  const start = target.indexOf('?');
  if (names.length === 0 || start === -1) return target;
  const pairs = target.slice(start + 1).split('&');
  const kept = pairs.filter((pair) => !names.some((name) => new URLSearchParams(pair).has(name)));
  return target.slice(0, start) + (kept.length > 0 ? `?${kept.join('&')}` : '');
}
