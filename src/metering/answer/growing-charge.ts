// A call reserves only a part of the output that it may write. This charges a stream more as it runs.
// An answer that is not streamed shows no progress, and its provider would bill it even if it were cut.

import type { Admission } from '../../admission/admission.ts';
import type { SettledCharge } from '../../admission/settlement.ts';
import type { Limit } from '../../core/limit.ts';
import type { ModelCall } from '../llm/call.ts';
import { tariffOf } from '../llm/tariff.ts';

/** Some models show nothing while they reason. */
export const TOKENS_PER_SILENT_SECOND = 100;
/** The charge is looked at after each so many tokens of output. */
const STEP = 250;
/** It is then raised by this much more than is needed, so that the store is not asked at each step. */
const AHEAD = 750;

/** A slow limit or one with overage is a budget. Only a budget cuts a stream, since a fast limit soon repays any debt. */
const isBudget = ({ isSlow, billing, shadow }: Limit): boolean =>
  !shadow && (isSlow || billing?.overage !== undefined);

export class GrowingCharge {
  private streamed = 0;
  private streamedAtLastTick = 0;
  private unseen = 0;
  private nextStep = STEP;
  private readonly ticking: NodeJS.Timeout | undefined;
  private releases: (() => void)[];

  constructor(
    private readonly admission: Admission,
    private readonly call: ModelCall,
    /** Is told of a budget that has no room for the call to go on. */
    private readonly onSpent: (charge: SettledCharge) => void,
  ) {
    const budgets = admission.unsettled.filter(
      (charge) => tariffOf(charge) && isBudget(charge.limit),
    );
    this.releases = budgets.map((charge) =>
      admission.front.reservations.add(charge, call.isStream),
    );
    if (budgets.length > 0 && call.isStream && call.cap > STEP)
      this.ticking = setInterval(
        () => this.tick(),
        (1000 * STEP) / TOKENS_PER_SILENT_SECOND,
      ).unref();
  }

  /** Takes the estimate of all the output that has been streamed. */
  update(streamed: number): void {
    this.streamed = streamed;
    if (streamed + this.unseen < this.nextStep) return;
    this.nextStep = streamed + this.unseen + STEP;
    this.raise().catch((error) => this.admission.front.observer.failed?.(error));
  }

  stop(): void {
    clearInterval(this.ticking);
    this.nextStep = Number.POSITIVE_INFINITY;
    for (const release of this.releases) release();
    this.releases = [];
  }

  private tick(): void {
    if (this.streamed === this.streamedAtLastTick) this.unseen += STEP;
    this.streamedAtLastTick = this.streamed;
    this.update(this.streamed);
  }

  private async raise(): Promise<void> {
    const { admission, call, streamed } = this;
    // The estimate is generous, so only twice the cap shows that a server ignores it.
    const most = streamed > 2 * call.cap ? Number.POSITIVE_INFINITY : call.cap;
    const raised: SettledCharge[] = [];
    await admission.bill.reprice((charge, held) => {
      const tariff = tariffOf(charge);
      if (!tariff?.canPrice(call)) return undefined;
      const output = streamed + (isBudget(charge.limit) ? this.unseen : 0) + STEP;
      const costWith = (tokens: number): number => tariff.estimate(call, Math.min(most, tokens));
      if (costWith(output) <= held) return undefined;
      if (isBudget(charge.limit)) raised.push(charge);
      return costWith(output + AHEAD);
    });
    for (const charge of raised) {
      const balance = await admission.balanceOf(charge);
      const { streams, heldByWhole } = admission.front.reservations.on(charge);
      // Calls that are not streamed will return most of what they hold. A lone stream is not cut, as it overspends by one answer at most.
      const isSpent = balance + heldByWhole < 0 && streams > 1;
      if (isSpent && this.releases.length > 0) {
        this.stop();
        this.onSpent(charge);
      }
    }
  }
}
