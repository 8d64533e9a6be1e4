const RESERVE = 10;
const RESERVE_PER_MS = 1 / 1000;
const MOST_SAVED = 100;

/** Retries that calls have earned, and a small reserve that time refills, for a lone caller. */
export class RetryBudget {
  private saved = 0;
  private reserve = RESERVE;
  private reserveAt = 0;

  constructor(private readonly share: number) {}

  earn(): void {
    this.saved = Math.min(this.saved + this.share, MOST_SAVED);
  }

  trySpend(now: number): boolean {
    if (this.share === Number.POSITIVE_INFINITY) return true;
    this.reserve = Math.min(RESERVE, this.reserve + (now - this.reserveAt) * RESERVE_PER_MS);
    this.reserveAt = now;
    if (this.saved >= 1) this.saved--;
    else if (this.reserve >= 1) this.reserve--;
    else return false;
    return true;
  }
}
