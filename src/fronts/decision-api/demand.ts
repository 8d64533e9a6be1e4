// What a call asks of the policy's limits. It takes the place of `evaluate`, since a call names its limits and keys itself.

import type { Tally } from '../../admission/front.ts';
import type { SettledCharge } from '../../admission/settlement.ts';
import type { Config } from '../../config/config.ts';
import { isMapValue } from '../../config/fields.ts';
import { hasSlots, UNLIMITED } from '../../core/limit.ts';
import { type Address, NOWHERE } from '../../http/address.ts';
import type { Identity } from '../../policy/directory.ts';
import { withVouched } from '../../policy/identity.ts';
import { allowanceOf, type Rule } from '../../policy/rule.ts';
import { type Body, costsOf } from './bodies.ts';
import { CallError } from './call-error.ts';
import { keysOf, type NamedCaller } from './named-keys.ts';

/** As many limits as one call may name. */
export const MAX_LIMITS = 32;

export interface Demand {
  readonly charges: readonly SettledCharge[];
  /** What the limits that are lifted for this caller would have charged. */
  readonly unlimited: readonly SettledCharge[];
  readonly identity: Identity | undefined;
  readonly address: Address | undefined;
  readonly tally: Tally | undefined;
  /** Set if the caller is turned away, whatever its limits say. */
  readonly fault: 'BANNED' | 'UNKNOWN_CALLER' | 'CUSTOMERS_UNAVAILABLE' | undefined;
  readonly banMs: number;
}

/** One policy's limits, by name. */
export class NamedLimits {
  private readonly rules: ReadonlyMap<string, Rule>;

  constructor(readonly policy: Config) {
    this.rules = new Map(
      [...policy.rules, ...policy.queues].map((rule) => [rule.limit.name, rule]),
    );
  }

  find(name: string): Rule | undefined {
    return this.rules.get(name);
  }

  /** Throws a CallError for anything that is wrong with the call. */
  demandOf({ keys, cost }: Body): Demand {
    const { policy } = this;
    const names = isMapValue(keys) ? Object.keys(keys) : [];
    if (names.length === 0 || names.length > MAX_LIMITS)
      throw new CallError(
        'BAD_REQUEST',
        `must map 1 to ${MAX_LIMITS} limits to their keys, as in {"monthly": "acme"}.`,
        'keys',
      );
    const rules = names.map((name) => this.ruleNamed(name));
    const named: NamedCaller = {
      consumer: undefined,
      tenant: undefined,
      claims: undefined,
      addresses: [],
    };
    const stored = rules.map((rule) =>
      keysOf(rule, (keys as Body)[rule.limit.name], named, policy.tokens?.tenantClaim),
    );
    const limits = rules.map(({ limit }) => limit);
    const costs = costsOf(
      cost,
      limits,
      limits.filter((limit) => !hasSlots(limit)),
    );
    const identity = this.identityOf(named);

    const [charges, unlimited]: [SettledCharge[], SettledCharge[]] = [[], []];
    rules.forEach((rule, i) => {
      const { settlement } = rule;
      const [limit, own] = [allowanceOf(rule, identity), costOf(rule, costs[i])];
      if (limit === UNLIMITED)
        unlimited.push({ limit: rule.limit, key: '', cost: own, settlement });
      else
        for (const key of stored[i] as string[])
          charges.push({ limit, key, cost: own, settlement });
    });
    const banMs = this.banMsOf(named.addresses, identity);
    const unknown = this.unknownCallerFault(named);
    const tally = identity && !unknown ? policy.directory.tallyOf?.(identity) : undefined;
    return {
      charges,
      unlimited,
      identity,
      address: named.addresses[0],
      tally,
      fault: banMs > 0 ? 'BANNED' : unknown,
      banMs,
    };
  }

  private ruleNamed(name: string): Rule {
    const rule = this.find(name);
    if (rule === undefined)
      throw new CallError('UNKNOWN_LIMIT', 'is not a limit of the policy.', `keys.${name}`);
    if (rule.limit.fairQueue)
      throw new CallError(
        'UNSUPPORTED_LIMIT',
        'is a fair queue, which must see the upstream answer: use the gateway or extProc.',
        `keys.${name}`,
      );
    return rule;
  }

  private identityOf({ consumer, tenant, claims }: NamedCaller): Identity | undefined {
    if ((consumer ?? tenant ?? claims) === undefined) return undefined;
    const identity = withVouched(this.policy, undefined, { consumer, tenant, claims });
    if (tenant !== undefined && identity.tenant !== tenant)
      throw new CallError(
        'BAD_KEY',
        'name a consumer and a tenant that it does not belong to.',
        'keys',
      );
    return identity;
  }

  /** How long the longest ban on any of them has left, or 0. */
  private banMsOf(addresses: readonly Address[], identity: Identity | undefined): number {
    const { directory } = this.policy;
    let longest = 0;
    for (const address of addresses.length > 0 ? addresses : [NOWHERE])
      longest = Math.max(longest, directory.banOn?.(() => address, identity) ?? 0);
    return longest;
  }

  /** Under `unknownCallers: refuse`, a customer must be on record, as at the gateway. A tenant that tokens name need not be. */
  private unknownCallerFault({ consumer, tenant }: NamedCaller): Demand['fault'] {
    const { refusesUnknown, directory, tokens } = this.policy;
    if (!refusesUnknown) return undefined;
    const holder = consumer === undefined ? undefined : directory.consumer(consumer);
    const isConsumerKnown = consumer === undefined || holder !== undefined;
    const isTenantKnown =
      tenant === undefined ||
      tenant === holder?.tenant ||
      tokens?.tenantClaim !== undefined ||
      directory.hasTenant(tenant);
    if (isConsumerKnown && isTenantKnown) return undefined;
    return directory.isIncomplete ? 'CUSTOMERS_UNAVAILABLE' : 'UNKNOWN_CALLER';
  }
}

function costOf({ limit, tokens, cost }: Rule, stated: number | undefined): number {
  // Whatever a call costs, it is one call in flight.
  if (hasSlots(limit)) return 1;
  if (stated === undefined && tokens)
    throw new CallError(
      'BAD_COST',
      `is required for ${limit.name}, as there is no prompt to estimate it from.`,
      'cost',
    );
  return stated ?? cost;
}
