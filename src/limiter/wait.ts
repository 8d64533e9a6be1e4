// The library's `wait`: first for the limits that count, and then for a seat in any fair queue.

import type { Admission } from '../admission/admission.ts';
import { type Admitter, DEFAULT_MAX_WAITING } from '../admission/admitter.ts';
import { onAbort } from '../core/abort.ts';
import type { Decision } from '../core/decision.ts';
import type { Charge } from '../core/store.ts';
import type { Priority } from '../overload/ticket.ts';
import { lineOf, type WaitingLines } from './waiting-lines.ts';

const BAD_GATEWAY = 502;
const GATEWAY_TIMEOUT = 504;

/** What `wait` and `run` reject with when a fair queue turns a call away. */
export class OverloadedError extends Error {
  override readonly name = 'OverloadedError';
  readonly code = 'OVERLOADED';
  readonly retryAfterMs: number;

  constructor(override readonly cause: Decision) {
    super(`the fair queue "${cause.limitedBy}" has no seat for this call`);
    this.retryAfterMs = cause.retryAfterMs;
  }
}

export async function waitForAdmission(
  admitter: Admitter,
  lines: WaitingLines,
  charges: readonly Charge[],
  priority: Priority,
  callerSignal: AbortSignal | undefined,
): Promise<Admission> {
  const counted = charges.filter(({ limit }) => !limit.fairQueue);
  // The first fair queue applies, and any shadows.
  const real = charges.find(({ limit }) => limit.fairQueue && !limit.shadow);
  const seats = charges
    .filter((charge) => charge === real || (charge.limit.fairQueue && charge.limit.shadow))
    .map((charge) => ({ ...charge, upstream: '', priority, maySubscribe: false }));
  const isQueued = seats.length > 0;
  let latest: Admission | Promise<Admission> | undefined;

  function attempt(): Admission | Promise<Admission> {
    latest = admitter.admit(counted, { isPatient: true, needsSeat: isQueued });
    return latest;
  }

  async function takeSeat(admission: Admission, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const turn = admitter.seat(admission, seats, DEFAULT_MAX_WAITING);
    const stopListening = onAbort(signal, () => admission.releaseSeats());
    await turn;
    stopListening();
    signal.throwIfAborted();
    admitter.report(admission);
    if (!admission.allowed) throw new OverloadedError(admission.decision as Decision);
  }

  try {
    return await lines.wait(
      lineOf(counted),
      attempt,
      callerSignal,
      isQueued ? takeSeat : undefined,
    );
  } catch (error) {
    // An abort may come just as the request is admitted, and its caller cannot free the slots.
    Promise.resolve(latest)
      .then((admission) => {
        if (admission === undefined) return;
        if (isQueued) admitter.withdraw(admission);
        else admission.release();
        lines.wake(lineOf(counted));
      })
      .catch(() => {});
    throw error;
  }
}

/** The `status` of a `Response`, or of the errors of most HTTP clients. */
export function statusOf(outcome: unknown): number | undefined {
  const { status } = Object(outcome);
  return typeof status === 'number' && status >= 200 ? status : undefined;
}

/** Work that failed without a status counts as the gateway would have answered it. */
export function statusOfFailure(error: unknown): number {
  const { name, code, cause } = Object(error);
  const hasTimedOut = [name, code, cause?.code].some(
    (text) => typeof text === 'string' && /timed?out/i.test(text),
  );
  return statusOf(error) ?? (hasTimedOut ? GATEWAY_TIMEOUT : BAD_GATEWAY);
}
