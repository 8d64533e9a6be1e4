// Turns the values that a call gives for a limit's `by` into the keys that the gateway would charge.

import {
  combineKeys,
  escapeKeyPart,
  isValuePart,
  MAX_KEY_LENGTH,
  MAX_KEYS_PER_LIMIT,
} from '../../core/key.ts';
import { toWire } from '../../core/text.ts';
import { type Address, addressKey, NOWHERE, parseAddress } from '../../http/address.ts';
import { MAX_PATH_LENGTH } from '../../http/request.ts';
import { type KeyPart, keyPartOf, keyReader } from '../../policy/keys.ts';
import { effectiveMethod, matchAny } from '../../policy/match.ts';
import { PolicyRequest } from '../../policy/request.ts';
import type { Rule } from '../../policy/rule.ts';
import { CallError } from './call-error.ts';

/** What the keys of one call say of whom it is for. */
export interface NamedCaller {
  consumer: string | undefined;
  tenant: string | undefined;
  claims: Record<string, string> | undefined;
  readonly addresses: Address[];
}

const badKey = ({ limit }: Rule, message: string): CallError =>
  new CallError('BAD_KEY', message, `keys.${limit.name}`);

/**
 * Gives several keys where servers read a value in several ways. Also adds to `named`.
 * `tenantClaim` is the claim of a token that names its tenant.
 */
export function keysOf(
  rule: Rule,
  given: unknown,
  named: NamedCaller,
  tenantClaim: string | undefined,
): string[] {
  const { by } = rule;
  const values: unknown[] = Array.isArray(given) ? given : [given];
  if (
    values.length !== by.length ||
    values.some((value) => typeof value !== 'string' || value.trim() === '')
  ) {
    const parts = by.map(({ kind, name }) => (name ? `${kind}:${name}` : kind)).join(', ');
    throw badKey(
      rule,
      by.length === 1
        ? `must be a string that is not blank, for its ${parts}.`
        : `must be a list of ${by.length} strings that are not blank: ${parts}.`,
    );
  }
  const keys = by
    .map((part, i) => partsOf(rule, part, values[i] as string, named, tenantClaim))
    .reduce(combineKeys);
  if (keys.length > MAX_KEYS_PER_LIMIT)
    throw badKey(rule, `can be read in more than ${MAX_KEYS_PER_LIMIT} ways.`);
  if (keys.some((key) => key.length > MAX_KEY_LENGTH))
    throw badKey(rule, `passes ${MAX_KEY_LENGTH} characters.`);
  return keys;
}

function partsOf(
  rule: Rule,
  part: KeyPart,
  value: string,
  named: NamedCaller,
  tenantClaim: string | undefined,
): string[] {
  const { keyOptions } = rule;
  switch (part.kind) {
    case 'ip': {
      const address = parseAddress(value);
      if (address === undefined) throw badKey(rule, 'must have an IP address for its ip.');
      named.addresses.push(address);
      return [addressKey(address, keyOptions.ipv6Prefix)];
    }
    case 'endpoint':
      return [endpointOf(rule, value)];
    case 'header':
      return headerPartsOf(rule, part, value);
    case 'path':
      return pathPartsOf(rule, part, value);
    case 'jwt':
      named.claims = { ...named.claims, [part.name]: value };
      if (part.name === tenantClaim) name(rule, named, 'tenant', value);
      break;
    case 'consumer':
    case 'tenant':
      name(rule, named, part.kind, value);
  }
  return [keyPartOf(part, value, keyOptions)];
}

function headerPartsOf(rule: Rule, part: KeyPart, value: string): string[] {
  // The gateway has a header as bytes, and without the blanks around it.
  const sent = toWire(value.replace(/^[ \t]+|(?<![ \t])[ \t]+$/g, ''));
  const request = requestWith('/', [part.name, sent]);
  // There is no address to stand in for a reading that finds no value.
  return keyReader([part], rule.keyOptions)(request, []).filter(isValuePart);
}

function pathPartsOf(rule: Rule, part: KeyPart, value: string): string[] {
  if (!value.startsWith('/') || value.length > MAX_PATH_LENGTH)
    throw badKey(
      rule,
      `must have a path that starts with a slash, of up to ${MAX_PATH_LENGTH} characters.`,
    );
  const request = requestWith(toWire(value.split('?', 1)[0] as string), []);
  const hits = matchAny(
    rule.match.map(({ path }) => (path ? { path } : {})),
    request,
  );
  return keyReader([part], rule.keyOptions)(request, hits);
}

/** A request for the gateway's own readers, so that no spelling gets a counter here that it would not get there. */
function requestWith(target: string, rawHeaders: string[]): PolicyRequest {
  const sent = { method: 'GET', target, rawHeaders, peer: NOWHERE };
  return new PolicyRequest({ ...sent, authority: undefined, forwardedFor: undefined }, 0, {});
}

/** A decision has one plan and one row in the usage history, as a request has. */
function name(rule: Rule, named: NamedCaller, kind: 'consumer' | 'tenant', value: string): void {
  if ((named[kind] ?? value) !== value)
    throw badKey(rule, `names a second ${kind}, and a call is for one.`);
  named[kind] = value;
}

function endpointOf(rule: Rule, value: string): string {
  const [, method = '', pattern = ''] = /^([A-Za-z-]+)(?: (.*))?$/s.exec(value) ?? [];
  const patterns = rule.match.flatMap(({ path }) => path?.map(({ text }) => text) ?? ['']);
  if (method === '' || !patterns.includes(pattern))
    throw badKey(
      rule,
      "must have a method and one of the limit's paths for its endpoint, as in GET /users/:id.",
    );
  return `${effectiveMethod(method.toUpperCase())} ${escapeKeyPart(pattern)}`;
}
