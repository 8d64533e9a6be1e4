import { field, firstCount, msUntil, readDate } from './header-values.ts';

/** One of a provider's quotas. It refills evenly, and is full again at its reset. */
export interface Gauge {
  readonly unit: string;
  /** 0 if it is not stated. */
  readonly limit: number;
  readonly remaining: number;
  readonly resetMs: number;
}

const FIGURES = ['limit', 'remaining', 'reset'];
const namesOf = (units: string[], nameOf: (unit: string, figure: string) => string) =>
  units.map((unit) => [unit, ...FIGURES.map((figure) => nameOf(unit, figure))] as Names);

type Names = [unit: string, limit: string, remaining: string, reset: string];

const OPENAI = namesOf(['requests', 'tokens'], (unit, figure) => `x-ratelimit-${figure}-${unit}`);
const ANTHROPIC = namesOf(
  ['requests', 'tokens', 'input-tokens', 'output-tokens'],
  (unit, figure) => `anthropic-ratelimit-${unit}-${figure}`,
);
const NAMES = [...OPENAI, ...ANTHROPIC];

const GO_DURATION = /^(\d+(\.\d+)?(h|ms|m|s|[uµ]s|ns))+$/;
const UNIT_MS: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1 };

/** OpenAI's and Anthropic's quotas. Undefined if there are none. */
export function readGauges(headers: Headers): Gauge[] | undefined {
  let gauges: Gauge[] | undefined;
  for (const [unit, limitName, remainingName, resetName] of NAMES) {
    const remaining = firstCount(field(headers, remainingName));
    if (remaining === undefined) continue;
    const limit = firstCount(field(headers, limitName)) ?? 0;
    const reset = field(headers, resetName) ?? '';
    const resetMs = goDurationMs(reset) ?? msUntil(readDate(reset), headers) ?? 0;
    gauges ??= [];
    gauges.push({ unit, limit, remaining, resetMs });
  }
  return gauges;
}

/** Such as `12ms` or `6m0s`. */
function goDurationMs(text: string): number | undefined {
  if (!GO_DURATION.test(text)) return undefined;
  const parts = [...text.matchAll(/([\d.]+)(\D+)/g)];
  return parts.reduce((ms, [, count, unit = '']) => ms + Number(count) * (UNIT_MS[unit] ?? 0), 0);
}
