import { greatestCommonDivisor } from '../core/arithmetic.ts';
import { HOUR, SECOND } from '../core/clock.ts';
import { escapeName } from '../core/key.ts';
import type { BanRule, Billing, FairQueueSettings, Limit } from '../core/limit.ts';
import { parseRate } from '../core/rate.ts';
import { calendarWindows, epochWindows } from '../core/windows.ts';
import type { BanSettings } from './ban-options.ts';
import { fairQueue } from './fair-queue.ts';
import { algorithmNamed } from './index.ts';
import { calendarUnitOf, type LimitSettings } from './limit-options.ts';
import { slidingLog } from './sliding-log.ts';
import { usageNameOf } from './usage-names.ts';

export function defineLimit(name: string, settings: LimitSettings, billing?: Billing): Limit {
  const { rate, algorithm = algorithmNamed(), timezone = 'UTC' } = settings;
  const { count, currency } = rate;
  const { multiple, microseconds: period } = rate.period;
  const common = greatestCommonDivisor(count, period);
  const calendarUnit = algorithm.resets ? calendarUnitOf(rate) : undefined;
  const window = calendarUnit ? `${multiple}${calendarUnit}@${timezone}` : `${period / SECOND}s`;
  const { tag, refills, hasSlots, fixedBurst } = algorithm;
  const kind = `${currency ?? ''}${refills || hasSlots ? tag : `${tag}${window}`}`;
  const burst = fixedBurst ?? settings.burst ?? Math.max(1, Math.floor(rate.writtenCount));
  const capacity = refills && count > 0 ? burst : count;
  const recoveryTime = count > 0 && !hasSlots ? (capacity / count) * period : 0;
  const windowAt = calendarUnit
    ? calendarWindows(calendarUnit, multiple, timezone)
    : epochWindows(period);
  const months = calendarUnit === 'year' ? 12 * multiple : calendarUnit === 'month' && multiple;
  return {
    name,
    // A limit of 0 has no usage of its own, and leaves alone what was used before it.
    id: `${escapeName(name)}:${count === 0 ? 'closed' : escapeName(kind)}`,
    usageName: usageNameOf(name, currency),
    currency,
    algorithm,
    rate,
    count,
    period,
    refillTokens: count / common,
    refillTime: period / common,
    capacity: algorithm === fairQueue ? Number.POSITIVE_INFINITY : capacity,
    recoveryTime,
    isSlow: recoveryTime > HOUR,
    queue: count === 0 ? 0 : (settings.queue ?? algorithm.defaultQueue?.(rate) ?? 0),
    startsEmpty: count > 0 && settings.start === 'empty',
    countsRefused: false,
    ban: settings.ban && banRuleOf(name, settings.ban),
    sync: count === 0 ? 'exact' : (settings.sync ?? 'exact'),
    syncIntervalMs: settings.syncInterval,
    shadow: settings.shadow ?? false,
    followsCalendar: calendarUnit !== undefined,
    windowAt,
    monthly: months ? { months, timeZone: timezone, windowAt } : undefined,
    anchors: undefined,
    unanchored: undefined,
    billing,
    fairQueue: algorithm === fairQueue ? fairQueueOf(settings) : undefined,
  };
}

function fairQueueOf({ max, maxWait, weight = 1 }: LimitSettings): FairQueueSettings {
  return { max: max === 'auto' ? undefined : max, maxWaitMs: maxWait, weight };
}

function banRuleOf(name: string, { forMs, upToMs, after }: BanSettings): BanRule {
  const counting = { rate: parseRate(`${after}/${forMs}ms`), algorithm: slidingLog };
  return {
    forMs,
    upToMs,
    strikes: after > 1 ? defineLimit(`${name} (strikes)`, counting) : undefined,
  };
}
