import { limitIdOf, readQuota, retryAfterMs } from './headers.ts';
import type { Settings } from './options.ts';

/** An answer that a later try might better. */
export interface Setback {
  /**
   * A limit gives a `refusal`, and a busy server an `overload`, before the call has had any effect.
   * A `failure` may have had one. A `final` answer is one that its server says not to retry.
   */
  readonly kind: 'refusal' | 'overload' | 'failure' | 'final';
  readonly toldMs: number | undefined;
  /** Whether the wait is from Retry-After. A reset may be later than the next call that fits. */
  readonly isFirm: boolean;
  /** The limit that the headers show to be spent, or empty. */
  readonly limitId: string;
}

const KINDS = new Map<number, Setback['kind']>([
  [403, 'refusal'],
  [429, 'refusal'],
  [503, 'failure'],
  [529, 'overload'],
]);

/** Undefined for an answer that is the caller's to keep. */
export function setbackOf({ status, headers }: Response, settings: Settings): Setback | undefined {
  const kind = KINDS.get(status);
  if (kind === undefined) return undefined;
  const retryAfter = retryAfterMs(headers);
  const quota = kind === 'refusal' ? readQuota(headers, settings.resetUnitMs, true) : undefined;
  // GitHub refuses with a 403. Any other 403 is about permission.
  if (status === 403 && retryAfter === undefined && quota?.remaining !== 0) return undefined;
  const { resetMs = 0, remaining = 0, gauges } = quota ?? {};
  // A reset that has passed is not this refusal's, nor is a distant one with quota left.
  const isOwnReset = resetMs > 0 && (remaining === 0 || resetMs <= settings.schedule.maxMs);
  return {
    kind: headers.get('x-should-retry') === 'false' ? 'final' : kind,
    toldMs: retryAfter ?? (isOwnReset ? resetMs : undefined),
    isFirm: retryAfter !== undefined,
    limitId: remaining === 0 || gauges ? limitIdOf(quota) : '',
  };
}
