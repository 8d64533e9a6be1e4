import { defineLimit } from '../../../algorithms/define-limit.ts';
import { fixedWindow } from '../../../algorithms/fixed-window.ts';
import { algorithmIfNamed } from '../../../algorithms/index.ts';
import {
  type LimitKey,
  type Problem,
  readLimitOptions,
} from '../../../algorithms/limit-options.ts';
import type { Limit } from '../../../core/limit.ts';
import { UNITS, type UnitRate } from '../messages.ts';
import type { Level, Rules } from './rule.ts';

const SECONDS: Record<string, number> = {
  SECOND: 1,
  MINUTE: 60,
  HOUR: 3600,
  DAY: 86_400,
  WEEK: 604_800,
  MONTH: 2_592_000,
  YEAR: 31_536_000,
};

// Callers choose the numbers of overrides.
const MAX_REMEMBERED = 10_000;

export const isUnit = (unit: number): boolean => unit > 0 && unit < UNITS.length;

type ExtraOptions = Partial<Record<LimitKey, unknown>>;

/** Turns Envoy's rates into limits. A counter belongs to a domain, its entries and a window's length. */
export class Limits {
  private readonly counters = new Map<string, Limit | Problem[]>();

  constructor(private readonly calendarMonths: boolean) {}

  /** Equal rates give the same object, so that their hits can share a batch. */
  classic(domain: string, rate: UnitRate): Limit | Problem[] {
    const signature = `${rate.requestsPerUnit} ${rate.unit} ${rate.unitMultiplier?.value} ${domain}`;
    let limit = this.counters.get(signature);
    if (limit === undefined) {
      // A limit of 0 must still count its hits. The service compares the count with the real rate.
      const counting = { ...rate, requestsPerUnit: Math.max(1, rate.requestsPerUnit) };
      limit = this.withAlgorithm(domain, counting, { algorithm: fixedWindow.name }, true);
      if (this.counters.size >= MAX_REMEMBERED) this.counters.clear();
      this.counters.set(signature, limit);
    }
    return limit;
  }

  /** The limits of these rules, and in each domain one that stands for its overrides. */
  allOf(rules: Rules): Limit[] {
    const under = ({ nodes }: Level): Limit[] =>
      nodes.flatMap(({ rule, children }) => [
        ...(rule?.limit ? [rule.limit] : []),
        ...under(children),
      ]);
    const anyRate = { requestsPerUnit: 1, unit: UNITS.indexOf('SECOND') };
    return [...rules].flatMap(([domain, top]) => [
      this.classic(domain, anyRate) as Limit,
      ...under(top),
    ]);
  }

  withAlgorithm(
    domain: string,
    rate: UnitRate,
    extras: ExtraOptions,
    countsRefused: boolean,
  ): Limit | Problem[] {
    const algorithm = algorithmIfNamed(extras.algorithm);
    if (algorithm?.hasSlots) {
      return [{ key: 'algorithm', message: 'needs the response, which this service never sees' }];
    }
    const unit = UNITS[rate.unit] as string;
    const multiple = rate.unitMultiplier?.value ?? 1;
    const calendar = this.calendarMonths && unit === 'MONTH' && algorithm?.resets;
    // In seconds, so that weeks start on Thursday and months have 30 days, as Envoy's service has it.
    const period = calendar ? `${multiple}month` : `${multiple * (SECONDS[unit] as number)}s`;
    // Envoy cannot hold a request back, so nothing queues.
    const settings = readLimitOptions({
      ...extras,
      rate: `${rate.requestsPerUnit}/${period}`,
      queue: 0,
    });
    return Array.isArray(settings)
      ? settings
      : { ...defineLimit(`envoy.${domain}`, settings), countsRefused };
  }
}
