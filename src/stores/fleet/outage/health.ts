// Tracks whether Redis is in an outage, and reports the start and the end of each one once. After
// Redis comes back, it also makes slow limits wait until the other nodes have made their repairs.

import type { Limit } from '../../../core/limit.ts';
import type { Backend, Fault } from '../backend.ts';
import type { Census } from '../census.ts';
import type { StoreStatus } from '../options.ts';

/** This long after Redis is back, every node has noticed, and has put back the usage that it lost. */
const PUT_BACK_MS = 1000;
/** By then each node has also written back what it spent, which Redis would otherwise hand out again. */
const WRITE_BACK_MS = 2000;
// A flapping fault counts as over only once Redis has stayed well for this long.
const STEADY_MS = 3000;
// An outage that begins this soon after the last one counts as flapping.
const RELAPSE_MS = 10_000;

const LONG_AGO = Number.NEGATIVE_INFINITY;

/** Times are on `performance.now()`. */
interface LaneHealth {
  isUp: boolean;
  backAt: number;
  replacedAt: number;
}

export class Health {
  /** The fault, for as long as an outage lasts. */
  outage: Fault | undefined = undefined;
  /** When the last outage ended, on `performance.now()`. */
  private lastEndedAt = LONG_AGO;
  private readonly lanes: LaneHealth[];
  /** Set while Redis is back, but the outage has not yet been declared over. */
  private endTimer: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly backend: Backend,
    private readonly census: Census,
    private readonly onStatus = warnOfStatus,
  ) {
    this.lanes = Array.from({ length: backend.lanes.count }, () => ({
      isUp: true,
      backAt: LONG_AGO,
      replacedAt: LONG_AGO,
    }));
  }

  get inOutage(): boolean {
    return this.outage !== undefined;
  }

  /** Whether this lane has only just come back, so that a slow limit must still be decided locally. */
  awaitsWriteBacks(lane: number, limit: Limit): boolean {
    return !this.hasWaited(limit, this.laneAt(lane).backAt, WRITE_BACK_MS);
  }

  /** A write-back must wait for the other nodes' put-backs, or one of those would swallow it. */
  mayWriteBack(lane: number, limit: Limit): boolean {
    return (
      this.backend.lanes.reachOf(lane) !== 'down' &&
      this.backend.upToDate &&
      this.hasWaited(limit, this.laneAt(lane).replacedAt, PUT_BACK_MS)
    );
  }

  serverReplaced(lanes: readonly number[]): void {
    for (const lane of lanes) this.laneAt(lane).replacedAt = performance.now();
  }

  /** Reads the backend's status, and tells whether a lane has come back. */
  update(): boolean {
    const { starting, setupError } = this.backend.startup;
    const { fault } = this.backend;
    if (starting || setupError) return false;
    let cameBack = false;
    this.lanes.forEach((lane, i) => {
      const isUp = this.backend.lanes.reachOf(i) === 'up';
      if (isUp && !lane.isUp) [lane.backAt, cameBack] = [performance.now(), true];
      lane.isUp = isUp;
    });
    if (fault) this.fail(fault);
    else if (this.outage) this.recover(this.outage);
    return cameBack;
  }

  close(): void {
    clearTimeout(this.endTimer);
  }

  private laneAt(lane: number): LaneHealth {
    return this.lanes[lane] as LaneHealth;
  }

  private hasWaited(limit: Limit, since: number, waitMs: number): boolean {
    const isShared = limit.isSlow && this.census.nodesWith(limit) > 1;
    return !isShared || performance.now() >= since + waitMs;
  }

  /** An outage is reported a second time only if there is new advice for the operator. */
  private fail({ cause, advice, isFlapping }: Fault): void {
    const known = this.outage;
    const relapsed =
      this.endTimer !== undefined || performance.now() < this.lastEndedAt + RELAPSE_MS;
    clearTimeout(this.endTimer);
    this.endTimer = undefined;
    this.outage = {
      cause,
      advice: advice ?? known?.advice,
      isFlapping: isFlapping || relapsed || known?.isFlapping === true,
    };
    if (known && known.advice === this.outage.advice) return;
    this.report({ degraded: true, cause: advice ? `${cause} (${advice})` : cause });
  }

  private recover({ isFlapping }: Fault): void {
    const end = (): void => {
      this.outage = undefined;
      this.endTimer = undefined;
      this.lastEndedAt = performance.now();
      this.report({ degraded: false });
    };
    if (isFlapping || this.census.sharesSlowLimit) {
      this.endTimer ??= setTimeout(end, isFlapping ? STEADY_MS : WRITE_BACK_MS).unref();
    } else if (this.endTimer === undefined) {
      end();
    }
  }

  /** Calls the listener later, so that one that throws cannot interrupt a change in the store. */
  report(status: StoreStatus): void {
    queueMicrotask(() => this.onStatus(status));
  }
}

function warnOfStatus({ degraded, cause }: StoreStatus): void {
  console.warn(degraded ? `weirgate: deciding without Redis: ${cause}` : 'weirgate: Redis is back');
}
