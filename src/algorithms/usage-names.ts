// The names in the usage history, each of which says what it counts and in which unit:
//
//   monthly                          a limit's tokens
//   monthly (overage)                tokens beyond a quota's count, to bill
//   monthly (tenant credits)         credits spent
//   budget (in USD)                  a limit's money, in millionths
//   budget (overage in USD)          and so on
//   gpt-x (model cost)               what calls to a model cost, in millionths

import type { CustomerKind } from '../core/limit.ts';
import { type Counted, modelOfCostName } from '../core/money.ts';

const OVERAGE = /^(.*) \((?:overage|(tenant|consumer) credits)(?: in ([A-Z]{3}))?\)$/s;
const MONEY = /^(.*) \(in ([A-Z]{3})\)$/s;

const inCurrency = (currency: string | undefined): string => (currency ? ` in ${currency}` : '');

/** The name of an overage or of credits has its currency already. */
export const usageNameOf = (limit: string, currency: string | undefined): string =>
  currency === undefined || isOverageName(limit) ? limit : `${limit} (in ${currency})`;

export const overageName = (quota: string, currency: string | undefined): string =>
  `${quota} (overage${inCurrency(currency)})`;

export const creditsName = (
  quota: string,
  by: CustomerKind,
  currency: string | undefined,
): string => `${quota} (${by} credits${inCurrency(currency)})`;

/** Whether it is that of a quota's overage or credits. */
export const isOverageName = (name: string): boolean => OVERAGE.test(name);

export interface UsageName extends Counted {
  readonly kind: 'limit' | 'overage' | 'credits' | 'model';
  /** The limit's name, or the model's. */
  readonly of: string;
  /** Whose credits they are. */
  readonly by?: CustomerKind | undefined;
}

export function readUsageName(name: string): UsageName {
  const model = modelOfCostName(name);
  if (model !== undefined) return { kind: 'model', of: model };
  const [, quota, by, overageCurrency] = OVERAGE.exec(name) ?? [];
  if (quota !== undefined) {
    const kind = by ? 'credits' : 'overage';
    return { kind, of: quota, by: by as CustomerKind | undefined, currency: overageCurrency };
  }
  const [, limit = name, currency] = MONEY.exec(name) ?? [];
  return { kind: 'limit', of: limit, currency };
}
