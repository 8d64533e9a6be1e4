import { defineLimit } from '../../algorithms/define-limit.ts';
import { algorithmNamed } from '../../algorithms/index.ts';
import type { Anchors } from '../../core/billing-periods.ts';
import { MINUTE } from '../../core/clock.ts';
import { type Limit, withAnchors } from '../../core/limit.ts';
import type { Rate } from '../../core/rate.ts';

/** Whether a restart would give back enough of it to matter. */
export const isWorthKeeping = ({ recoveryTime, ban }: Limit): boolean =>
  recoveryTime > MINUTE || ban !== undefined;

/** The numbers that usage is counted in. They are kept with it, since the policy may change. */
export interface StoredLimit {
  readonly name: string;
  readonly algorithm: string;
  readonly count: number;
  readonly writtenCount: number;
  readonly period: readonly [multiple: number, unit: Rate['period']['unit'], microseconds: number];
  readonly capacity: number;
  readonly start: 'full' | 'empty';
  readonly timezone: string | undefined;
  readonly currency?: string | undefined;
  readonly anchors?: Anchors | undefined;
}

export function toStoredLimit(limit: Limit): StoredLimit {
  const { name, id, algorithm, rate, capacity, anchors } = limit;
  const { multiple, unit, microseconds } = rate.period;
  return {
    name,
    algorithm: algorithm.name,
    count: rate.count,
    writtenCount: rate.writtenCount,
    period: [multiple, unit, microseconds],
    capacity,
    start: limit.startsEmpty ? 'empty' : 'full',
    // A limit has its zone only at the end of its id.
    timezone: limit.followsCalendar
      ? decodeURIComponent(id.slice(id.lastIndexOf('@') + 1))
      : undefined,
    currency: limit.currency,
    anchors,
  };
}

/** Gives a function that turns stored numbers back into a limit: a `known` one, if any has them. */
export function limitReader(known: Iterable<Limit>): (stored: StoredLimit) => Limit {
  const byText = new Map<string, Limit>();
  for (const limit of known) byText.set(JSON.stringify(toStoredLimit(limit)), limit);
  return ({ anchors, ...stored }) => {
    const text = JSON.stringify(stored);
    const limit = byText.get(text) ?? fromStoredLimit(stored);
    byText.set(text, limit);
    return anchors ? withAnchors(limit, anchors) : limit;
  };
}

function fromStoredLimit(stored: StoredLimit): Limit {
  const { name, count, writtenCount, capacity, start, timezone, currency } = stored;
  const [multiple, unit, microseconds] = stored.period;
  const rate = { count, writtenCount, period: { multiple, unit, microseconds }, currency };
  const algorithm = algorithmNamed(stored.algorithm);
  return defineLimit(name, { rate, algorithm, burst: capacity, start, timezone });
}
