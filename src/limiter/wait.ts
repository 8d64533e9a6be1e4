// The library's `wait`: first for the limits that count, and then for a seat in any fair queue.

import { Admission } from '../admission/admission.ts';
import { type Admitter, DEFAULT_MAX_WAITING } from '../admission/admitter.ts';
import { BAD_GATEWAY, GATEWAY_TIMEOUT } from '../admission/seat.ts';
import { onAbort } from '../core/abort.ts';
import type { Decision } from '../core/decision.ts';
import type { Charge } from '../core/store.ts';
import type { Priority } from '../overload/ticket.ts';
import type { WaitingLines } from './waiting-lines.ts';

const PATIENT = { isPatient: true };

const isQueue = ({ limit }: Charge): boolean => Boolean(limit.fairQueue);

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

/** Gives the admission itself, and no promise, if a local store has room and nobody is ahead. */
export function waitForAdmission(
  admitter: Admitter,
  lines: WaitingLines,
  charges: readonly Charge[],
  priority: Priority,
  signal: AbortSignal | undefined,
): Admission | Promise<Admission> {
  signal?.throwIfAborted();
  const mayGoAtOnce = !(admitter.store.shared || charges.some(isQueue) || lines.has(charges));
  const first = mayGoAtOnce ? admitter.admit(charges, PATIENT) : undefined;
  if (first instanceof Admission && first.allowed && first.delayMs === 0) return first;
  return waitInLine(admitter, lines, charges, priority, signal, first);
}

/** `first` is the outcome of a try that has just been made. */
async function waitInLine(
  admitter: Admitter,
  lines: WaitingLines,
  charges: readonly Charge[],
  priority: Priority,
  callerSignal: AbortSignal | undefined,
  first: Admission | Promise<Admission> | undefined,
): Promise<Admission> {
  const counted = charges.filter((charge) => !isQueue(charge));
  // The first fair queue applies, and any shadows.
  const real = charges.find(({ limit }) => limit.fairQueue && !limit.shadow);
  const seats = charges
    .filter((charge) => charge === real || (charge.limit.fairQueue && charge.limit.shadow))
    .map((charge) => ({ ...charge, upstream: '', priority, maySubscribe: false }));
  const isQueued = seats.length > 0;
  let latest: Admission | Promise<Admission> | undefined;

  function attempt(): Admission | Promise<Admission> {
    latest =
      (latest ? undefined : first) ??
      admitter.admit(counted, { isPatient: true, needsSeat: isQueued });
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
    return await lines.wait({
      accounts: counted,
      priority,
      signal: callerSignal,
      admit: attempt,
      last: isQueued ? takeSeat : undefined,
    });
  } catch (error) {
    // An abort may come just as the request is admitted, and its caller cannot free the slots.
    Promise.resolve(latest)
      .then(async (admission) => {
        if (admission === undefined) return;
        if (isQueued) admitter.withdraw(admission);
        else await Promise.all(admission.release());
        if (admission.allowed) lines.wake(counted);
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
