// Currencies, and the labels of stored amounts whose unit may differ from their limit's present one.

import type { UsageName } from '../../algorithms/usage-names.ts';
import type { Rule } from '../../policy/rule.ts';

/** The one currency of a policy's limits in money, if it has any. */
export const currencyOf = (rules: readonly Rule[]): string | undefined =>
  rules.find(({ limit }) => limit.currency)?.limit.currency;

/** Prices name no currency. With no limit to say otherwise they are in dollars, as LiteLLM's are. */
export const currencyOfPrices = (rules: readonly Rule[]): string => currencyOf(rules) ?? 'USD';

/** A limit's name, followed by the unit of an amount if the limit does not count in that today. */
export function labelOf({ of: name, currency }: UsageName, rules: readonly Rule[]): string {
  const present = rules.find(({ limit }) => limit.name === name)?.limit.currency;
  return currency === present ? name : `${name} (in ${currency ?? 'tokens'})`;
}
