// What goes beyond a quota's count is charged to a second limit, with the same key. It counts either what
// is to be billed, in the quota's own windows, or the credits spent, in one window that never ends.

import {
  type Billing,
  type CustomerKind,
  isPrepaid,
  type Limit,
  UNLIMITED,
} from '../core/limit.ts';
import { FOR_EVER, MAX_COUNT, type Rate } from '../core/rate.ts';
import { defineLimit } from './define-limit.ts';
import { fixedWindow } from './fixed-window.ts';
import type { LimitSettings } from './limit-options.ts';
import { creditsName, overageName, readUsageName } from './usage-names.ts';

export const CREDITS = 'credits';

export type Overage = number | typeof UNLIMITED | typeof CREDITS;

/** The most credits that one customer can be granted in all. A count of spends stays exact up to here. */
export const MAX_GRANTED = 9e14;

const MAX_REMEMBERED = 100_000;

const withCount = (count: number, period: Rate['period'], currency: string | undefined): Rate => ({
  currency,
  count,
  writtenCount: count,
  period,
});

export function billingOf(
  name: string,
  { rate, timezone }: LimitSettings,
  by: CustomerKind,
  {
    overage = 0,
    notifyAt = [],
  }: { overage?: Overage | undefined; notifyAt?: readonly number[] | undefined },
): Billing {
  if (overage === CREDITS)
    return {
      by,
      notifyAt,
      overage: creditsLimit(creditsName(name, by, rate.currency), MAX_GRANTED),
    };
  if (overage === 0) return { by, notifyAt, overage: undefined };
  const further = withCount(
    overage === UNLIMITED ? MAX_COUNT : overage,
    rate.period,
    rate.currency,
  );
  return {
    by,
    notifyAt,
    overage: defineLimit(overageName(name, rate.currency), {
      rate: further,
      algorithm: fixedWindow,
      timezone,
    }),
  };
}

const creditsLimits = new Map<string, Limit>();

/** Equal numbers give the same object, so that their charges can share a batch. `granted` is 1 or more. */
export function creditsLimit(name: string, granted: number): Limit {
  const signature = `${granted} ${name}`;
  let limit = creditsLimits.get(signature);
  if (limit) return limit;
  const rate = withCount(granted, FOR_EVER, readUsageName(name).currency);
  limit = defineLimit(name, { rate, algorithm: fixedWindow });
  if (creditsLimits.size >= MAX_REMEMBERED) creditsLimits.clear();
  creditsLimits.set(signature, limit);
  return limit;
}

const anchoredOverages = new WeakMap<Limit, Limit>();

/** A quota's billed overage, in the months of the customer whose variant it is. */
export function billedOverageOf(quota: Limit): Limit | undefined {
  const { anchors, windowAt } = quota;
  const overage = quota.billing?.overage;
  if (overage === undefined || isPrepaid(overage)) return undefined;
  if (anchors === undefined) return overage;
  const own = anchoredOverages.get(quota) ?? { ...overage, anchors, unanchored: overage, windowAt };
  anchoredOverages.set(quota, own);
  return own;
}
