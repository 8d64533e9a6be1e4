import type { Limit } from '../../core/limit.ts';
import { type Backend, type Fault, isSlow } from './backend.ts';
import type { Census } from './census.ts';
import type { StoreStatus } from './options.ts';

/** By then every node has noticed that Redis is back, and has put back what it lost. */
const PUT_BACK_MS = 1000;
/** By then each has also written back what it spent. Until then Redis would hand that out again. */
const REGROUP_MS = 2000;
// A fault that comes and goes is called over only once Redis has stayed well for this long.
const STEADY_MS = 3000;
const RELAPSE_MS = 10_000;

const LONG_AGO = Number.NEGATIVE_INFINITY;

/** Times are on `performance.now()`. */
interface LaneHealth {
  isUp: boolean;
  backAt: number;
  replacedAt: number;
}

/** Says which keys Redis may decide, and reports each outage once. */
export class Health {
  /** When the last outage ended, on `performance.now()`. */
  calmSince = LONG_AGO;
  private readonly onStatus: (status: StoreStatus) => void;
  private readonly lanes: LaneHealth[];
  private outage: Fault | undefined = undefined;
  private recovery: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly backend: Backend,
    private readonly census: Census,
    onStatus = warnOfStatus,
  ) {
    this.onStatus = onStatus;
    this.lanes = Array.from({ length: backend.laneCount }, () => ({
      isUp: true,
      backAt: LONG_AGO,
      replacedAt: LONG_AGO,
    }));
  }

  get inOutage(): boolean {
    return this.outage !== undefined;
  }

  mayDecide(lane: number, limit: Limit): boolean {
    if (this.backend.reachOf(lane) !== 'up') return false;
    return this.outage === undefined || this.hasWaited(limit, this.laneAt(lane).backAt, REGROUP_MS);
  }

  /** What is added before another node puts its usage back would vanish in that. */
  mayWriteBack(lane: number, limit: Limit): boolean {
    return (
      this.backend.reachOf(lane) !== 'down' &&
      this.backend.upToDate &&
      this.hasWaited(limit, this.laneAt(lane).replacedAt, PUT_BACK_MS)
    );
  }

  serverReplaced(lanes: readonly number[]): void {
    for (const lane of lanes) this.laneAt(lane).replacedAt = performance.now();
  }

  /** Tells whether a lane has come back. */
  update(): boolean {
    const { starting, mistake, fault } = this.backend;
    if (starting || mistake) return false;
    let cameBack = false;
    this.lanes.forEach((lane, i) => {
      const isUp = this.backend.reachOf(i) === 'up';
      if (isUp && !lane.isUp) [lane.backAt, cameBack] = [performance.now(), true];
      lane.isUp = isUp;
    });
    if (fault) this.fail(fault);
    else if (this.outage) this.recover(this.outage);
    return cameBack;
  }

  close(): void {
    clearTimeout(this.recovery);
  }

  private laneAt(lane: number): LaneHealth {
    return this.lanes[lane] as LaneHealth;
  }

  private hasWaited(limit: Limit, since: number, waitMs: number): boolean {
    const isShared = isSlow(limit) && this.census.nodesWith(limit) > 1;
    return !isShared || performance.now() >= since + waitMs;
  }

  /** An outage is reported again only if it turns out to need someone's hand. */
  private fail({ cause, mend, wavers }: Fault): void {
    const known = this.outage;
    const relapsed = this.recovery !== undefined || performance.now() < this.calmSince + RELAPSE_MS;
    clearTimeout(this.recovery);
    this.recovery = undefined;
    this.outage = {
      cause,
      mend: mend ?? known?.mend,
      wavers: wavers || relapsed || known?.wavers === true,
    };
    if (known && known.mend === this.outage.mend) return;
    this.report({ degraded: true, cause: mend ? `${cause} (${mend})` : cause });
  }

  private recover({ wavers }: Fault): void {
    const end = (): void => {
      this.outage = undefined;
      this.recovery = undefined;
      this.calmSince = performance.now();
      this.report({ degraded: false });
    };
    if (wavers || this.census.sharesSlowLimit) {
      this.recovery ??= setTimeout(end, wavers ? STEADY_MS : REGROUP_MS).unref();
    } else if (this.recovery === undefined) {
      end();
    }
  }

  /** A listener that throws must not leave the store half way through a change. */
  report(status: StoreStatus): void {
    queueMicrotask(() => this.onStatus(status));
  }
}

function warnOfStatus({ degraded, cause }: StoreStatus): void {
  console.warn(degraded ? `weirgate: deciding without Redis: ${cause}` : 'weirgate: Redis is back');
}
