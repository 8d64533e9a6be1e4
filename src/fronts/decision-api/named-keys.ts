// Turns the values that a call gives for a limit's `by` into the key that the gateway would charge.

import { escapeKeyPart, GLOBAL_KEY, joinKey, MAX_KEY_LENGTH } from '../../core/key.ts';
import { toWire } from '../../core/text.ts';
import { type Address, addressKey, parseAddress } from '../../http/address.ts';
import { type KeyPart, keyPartOf } from '../../policy/keys.ts';
import { effectiveMethod } from '../../policy/match.ts';
import type { Rule } from '../../policy/rule.ts';
import { CallError } from './call-error.ts';

/** What the keys of one call say of whom it is for. */
export interface Named {
  consumer: string | undefined;
  tenant: string | undefined;
  claims: Record<string, string> | undefined;
  address: Address | undefined;
}

export const badKey = ({ limit }: Rule, message: string): CallError =>
  new CallError('BAD_KEY', message, `keys.${limit.name}`);

/** Also adds to `named`. `tenantClaim` is the claim of a token that names its tenant. */
export function keyOf(
  rule: Rule,
  given: unknown,
  named: Named,
  tenantClaim: string | undefined,
): string {
  const { by } = rule;
  const values: unknown[] = Array.isArray(given) ? given : [given];
  if (
    values.length !== by.length ||
    values.some((value) => typeof value !== 'string' || value === '')
  ) {
    const parts = by.map(({ kind, name }) => (name ? `${kind}:${name}` : kind)).join(', ');
    throw badKey(
      rule,
      by.length === 1
        ? `must be a string that is not empty, for its ${parts}.`
        : `must be a list of ${by.length} strings that are not empty: ${parts}.`,
    );
  }
  const key = joinKey(
    by.map((part, i) => partOf(rule, part, values[i] as string, named, tenantClaim)),
  );
  if (key.length > MAX_KEY_LENGTH) throw badKey(rule, `passes ${MAX_KEY_LENGTH} characters.`);
  return key;
}

function partOf(
  rule: Rule,
  part: KeyPart,
  value: string,
  named: Named,
  tenantClaim: string | undefined,
): string {
  const { keyOptions } = rule;
  switch (part.kind) {
    case 'global':
      return GLOBAL_KEY;
    case 'ip': {
      const address = parseAddress(value);
      if (address === undefined) throw badKey(rule, 'must have an IP address for its ip.');
      named.address ??= address;
      return addressKey(address, keyOptions.ipv6Prefix);
    }
    case 'endpoint':
      return endpointOf(rule, value);
    case 'header':
      // The gateway has a header as bytes, and without the blanks around it.
      return keyPartOf(part, toWire(value.replace(/^[ \t]+|(?<![ \t])[ \t]+$/g, '')), keyOptions);
    case 'path':
      if (!value.startsWith('/')) throw badKey(rule, 'must have a path that starts with a slash.');
      return keyPartOf(part, value.split('?', 1)[0] as string, keyOptions);
    case 'jwt':
      named.claims = { ...named.claims, [part.name]: value };
      if (part.name === tenantClaim) name(rule, named, 'tenant', value);
      break;
    case 'consumer':
    case 'tenant':
      name(rule, named, part.kind, value);
  }
  return keyPartOf(part, value, keyOptions);
}

/** A decision has one plan and one row in the usage history, as a request has. */
function name(rule: Rule, named: Named, kind: 'consumer' | 'tenant', value: string): void {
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
