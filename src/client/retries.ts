import { unlessAborted } from '../core/abort.ts';
import { sleep } from '../core/sleep.ts';
import { delaysOf } from './backoff.ts';
import type { Call } from './call.ts';
import type { Lane } from './lane.ts';
import type { Settings } from './options.ts';
import type { Setback } from './setback.ts';
import type { Ticket } from './ticket.ts';

/** Decides whether one call tries again. Each method resolves with that, once any wait is over. */
export class Retries {
  private readonly delays: Generator<number, never>;
  private readonly call: Call;
  private made = 0;

  constructor(
    private readonly ticket: Ticket,
    private readonly lane: Lane,
    private readonly settings: Settings,
  ) {
    this.call = ticket.call;
    this.delays = delaysOf(settings.schedule);
  }

  async afterError(error: unknown): Promise<boolean> {
    if (!this.mayRetry(0) || !this.call.isNetworkError(error) || !this.mayRetryFailure()) {
      return false;
    }
    await this.wait(this.delays.next().value, undefined, error);
    return true;
  }

  async afterResponse(response: Response, setback: Setback): Promise<boolean> {
    const { call, lane, settings, ticket } = this;
    const { kind, toldMs } = setback;
    const backoffMs = this.delays.next().value;
    const jitterMs = settings.schedule.jitter === 'none' ? 0 : backoffMs;
    const isOurRefusal = kind === 'refusal' && !call.strayed(response);
    let shutMs = 0;
    if (isOurRefusal) shutMs = lane.refused(ticket, setback, jitterMs);
    else lane.failed(ticket);

    // What a redirect's target refuses, the first server may already have carried out.
    if (!this.mayRetry(toldMs ?? 0) || (response.redirected && !call.isIdempotent)) return false;
    if (!this.isWorthRetrying(setback)) return false;
    if (toldMs === undefined) await this.wait(backoffMs, response);
    // The lane holds it back, and so it keeps its place.
    else if (isOurRefusal) await this.announce(shutMs, response);
    else await this.wait(toldMs + jitterMs, response);
    return true;
  }

  private isWorthRetrying({ kind }: Setback): boolean {
    if (kind === 'final') return false;
    if (kind === 'refusal') return !this.ticket.limit.quota.isHopeless;
    if (kind === 'overload') return this.lane.budget.trySpend(performance.now());
    return this.mayRetryFailure();
  }

  private mayRetry(toldMs: number): boolean {
    const { retries, schedule } = this.settings;
    return this.call.canRepeat && this.made < retries && toldMs <= schedule.maxMs;
  }

  /** Unlike a 429, a failure may have had its effect, and retries add to its cause. */
  private mayRetryFailure(): boolean {
    return this.call.isIdempotent && this.lane.budget.trySpend(performance.now());
  }

  private async wait(delayMs: number, response?: Response, error?: unknown): Promise<void> {
    const until = performance.now() + delayMs;
    await this.announce(delayMs, response, error);
    // A timer may fire a little early.
    while (performance.now() < until)
      await sleep(Math.ceil(until - performance.now()), this.call.signal);
  }

  private async announce(delayMs: number, response?: Response, error?: unknown): Promise<void> {
    const attempt = ++this.made;
    // The hook may make a call of its own, which could need this very slot.
    this.ticket.free?.();
    try {
      const { url, signal } = this.call;
      await unlessAborted(
        this.settings.onRetry?.({ url, attempt, delayMs, response, error }),
        signal,
      );
    } finally {
      response?.body?.cancel().catch(() => {});
    }
  }
}
