// Most applications have one plain limit in memory, and an exchange would be half of what each of
// their requests costs. This admits such a request without one. It never refuses: whatever it does
// not admit has not been charged, and goes to an exchange as usual.

import type { Admitter } from '../../admission/admitter.ts';
import type { Decision } from '../../core/decision.ts';
import { MAX_KEY_LENGTH } from '../../core/key.ts';
import { hasSlots } from '../../core/limit.ts';
import { consumesOne } from '../../core/store-roles.ts';
import type { Policy } from '../../policy/policy.ts';
import { PolicyRequest, type SentRequest } from '../../policy/request.ts';

/** Any other option, and so any that is added later, takes the usual way. */
const PLAIN_OPTIONS = new Set([
  ...['name', 'rate', 'burst', 'algorithm', 'timezone', 'store', 'clock'],
  ...['key', 'ipv6Prefix', 'trustedProxies', 'addressHeader'],
  ...['headers', 'refusal', 'onRefusal'],
]);

/** Gives the decision if it has charged the request, which may then go on at once. */
export type Shortcut = (sent: SentRequest) => Decision | undefined;

export function shortcutFor(
  options: object,
  { rules: [rule], trustedProxies, addressHeader }: Policy,
  { store, observer, bans }: Admitter,
): Shortcut | undefined {
  // An instance of a class may have further options on its prototype.
  const isPlain =
    Object.getPrototypeOf(options) === Object.prototype &&
    Object.entries(options).every(
      ([name, value]) => value === undefined || PLAIN_OPTIONS.has(name),
    );
  if (!isPlain || rule === undefined || !consumesOne(store)) return undefined;
  const { limit, keysOf, cost } = rule;
  if (hasSlots(limit) || limit.queue > 0) return undefined;

  return (sent) => {
    if (bans?.byLimit.size) return undefined;
    const keys = keysOf(new PolicyRequest(sent, trustedProxies, observer, addressHeader), []);
    const key = keys[0];
    if (key === undefined || keys.length > 1 || key.length > MAX_KEY_LENGTH) return undefined;
    const decision = store.consumeOne(limit, key, cost);
    return decision.allowed ? decision : undefined;
  };
}
