import type { Admission } from '../admission/admission.ts';
import { onAbort } from '../core/abort.ts';
import type { Decision } from '../core/decision.ts';
import { sleep } from '../core/sleep.ts';
import type { Account } from '../core/store.ts';

type Attempt = () => Admission | Promise<Admission>;

/** Callers that wait on the same keys stand in line, and only the first of them asks the store. */
export class WaitingLines {
  /** Settles when everyone now in that line has left it. */
  readonly #tails = new Map<string, Promise<unknown>>();
  readonly #waiters = new Set<AbortController>();
  /** Ends the sleep of the first in a line. */
  readonly #alarms = new Map<string, AbortController>();

  /** `last` is a further wait, once it is admitted. It is ended as the others are. */
  async wait(
    line: string,
    attempt: Attempt,
    callerSignal?: AbortSignal,
    last?: (admission: Admission, signal: AbortSignal) => Promise<void>,
  ): Promise<Admission> {
    callerSignal?.throwIfAborted();
    const waiter = new AbortController();
    this.#waiters.add(waiter);
    const { signal } = waiter;
    // `AbortSignal.any` would leave something behind on a long-lived signal for every wait.
    const stopListening = onAbort(callerSignal, () => waiter.abort(callerSignal?.reason));
    try {
      const admission = await this.#takeTurn(line, attempt, signal);
      if (admission.delayMs > 0) await sleep(admission.delayMs, signal);
      if (last) await last(admission, signal);
      return admission;
    } finally {
      this.#waiters.delete(waiter);
      stopListening();
    }
  }

  /** Has the first in a line try again now, since a slot has been freed or a key reset. */
  wake(line: string): void {
    this.#alarms.get(line)?.abort();
  }

  abortAll(reason: Error): void {
    for (const waiter of this.#waiters) waiter.abort(reason);
  }

  #takeTurn(line: string, attempt: Attempt, signal: AbortSignal): Promise<Admission> {
    return new Promise((resolve, reject) => {
      const abort = (): void => reject(signal.reason);
      signal.addEventListener('abort', abort);
      const tail = (this.#tails.get(line) ?? Promise.resolve())
        .then(() => this.#retryUntilAdmitted(line, attempt, signal))
        .then(resolve, reject)
        .then(() => {
          signal.removeEventListener('abort', abort);
          if (this.#tails.get(line) === tail) this.#tails.delete(line);
        });
      this.#tails.set(line, tail);
    });
  }

  async #retryUntilAdmitted(
    line: string,
    attempt: Attempt,
    signal: AbortSignal,
  ): Promise<Admission> {
    for (;;) {
      signal.throwIfAborted();
      // Set before the attempt, so that a slot freed meanwhile is not missed.
      const alarm = new AbortController();
      const ring = (): void => alarm.abort();
      this.#alarms.set(line, alarm);
      signal.addEventListener('abort', ring);
      try {
        const admission = await attempt();
        const { decision } = admission;
        if (decision === undefined || decision.allowed) return admission;
        if (decision.reason === 'never-fits') throw neverFits(decision);
        await sleep(decision.retryAfterMs, alarm.signal).catch(() => {});
      } finally {
        this.#alarms.delete(line);
        signal.removeEventListener('abort', ring);
      }
    }
  }
}

function neverFits(decision: Decision): RangeError {
  const message = `the cost is more than the limit "${decision.limitedBy}" can ever admit`;
  return new RangeError(message, { cause: decision });
}

/** Those who give the same keys stand in one line. */
export function lineOf(accounts: readonly Account[]): string {
  return JSON.stringify(accounts.filter(({ limit }) => !limit.fairQueue).map(({ key }) => key));
}
