import { demand, ErrorCode } from './frames.ts';

const MAX_CREDIT = 10_000;
const CREDIT_FOR_A_CALL = 4;
const CREDIT_FOR_A_MS = 0.1;

/** Ends a flood of frames that bring no call, such as pings. Each takes a credit, which calls and time earn. */
export class FrameCredit {
  private credit = MAX_CREDIT;
  private creditedAt = performance.now();

  earnForCall(): void {
    this.credit = Math.min(MAX_CREDIT, this.credit + CREDIT_FOR_A_CALL);
  }

  spend(): void {
    const now = performance.now();
    this.credit = Math.min(MAX_CREDIT, this.credit + (now - this.creditedAt) * CREDIT_FOR_A_MS) - 1;
    this.creditedAt = now;
    demand(this.credit >= 0, ErrorCode.enhanceYourCalm, 'too many frames that bring no call');
  }
}
