import { sleep } from '../core/sleep.ts';
import type { Flight } from './allowance.ts';
import { delaysOf } from './backoff.ts';
import type { Call } from './call.ts';
import { readQuota, retryAfterMs } from './headers.ts';
import type { Lane } from './lane.ts';
import type { Settings } from './options.ts';

/** Decides whether one call tries again. Each method resolves with that, once any wait is over. */
export class Retries {
  private readonly call: Call;
  private readonly lane: Lane;
  private readonly settings: Settings;
  private readonly delays: Generator<number, never>;
  private made = 0;

  constructor(call: Call, lane: Lane, settings: Settings) {
    this.call = call;
    this.lane = lane;
    this.settings = settings;
    this.delays = delaysOf(settings.schedule);
  }

  async afterError(error: unknown): Promise<boolean> {
    if (!this.mayRetry(0) || !this.call.isNetworkError(error) || !this.mayRetryFailure()) {
      return false;
    }
    await this.wait(this.delays.next().value, undefined, error);
    return true;
  }

  async afterResponse(flight: Flight, response: Response): Promise<boolean> {
    const { headers, status } = response;
    const { schedule, resetUnitMs } = this.settings;
    const resetMs = status === 429 ? readQuota(headers, resetUnitMs, true)?.resetMs : undefined;
    // A reset that has passed says nothing of this refusal.
    const toldMs = retryAfterMs(headers) ?? (resetMs || undefined);
    const backoffMs = this.delays.next().value;
    const jitterMs = schedule.jitter === 'none' ? 0 : backoffMs;
    let shutMs = 0;
    if (status === 429) shutMs = this.lane.refused(flight, toldMs, jitterMs);
    else this.lane.failed();
    if (!this.mayRetry(toldMs ?? 0) || (status === 503 && !this.mayRetryFailure())) return false;

    if (toldMs === undefined) await this.wait(backoffMs, response);
    else if (status === 503) await this.wait(toldMs + jitterMs, response);
    // The lane holds it back, and so it keeps its place.
    else await this.announce(shutMs, response);
    return true;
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
    try {
      await this.settings.onRetry?.({ url: this.call.url, attempt, delayMs, response, error });
    } finally {
      response?.body?.cancel().catch(() => {});
    }
  }
}
