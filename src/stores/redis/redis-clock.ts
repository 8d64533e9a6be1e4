import { performance } from 'node:perf_hooks';
import { MILLISECOND, SECOND, systemClock } from '../../core/clock.ts';

const REMEASURE_AFTER = 2 * SECOND;

const uptime = (): number => Math.floor(performance.now() * MILLISECOND);

/**
 * Redis's time, as far as this node can tell: the last reading, and the uptime since. Setting the
 * node's own clock changes neither, so that clock counts only until Redis has first answered.
 */
export class RedisClock {
  private hasReading = false;
  /** Redis's time less the uptime. */
  private offset = 0;
  private measuredAt = Number.NEGATIVE_INFINITY;

  readonly now = (): number => (this.hasReading ? uptime() + this.offset : systemClock());

  /** The time that a script is told to use. 0 has it read Redis's own clock. */
  scriptTime(): number {
    return 0;
  }

  /** A reply is always a little old, so of recent readings the one furthest ahead is the best. */
  saw(redisTime: number, sure: boolean): void {
    const localTime = uptime();
    const offset = redisTime - localTime;
    if (sure || offset > this.offset || localTime - this.measuredAt > REMEASURE_AFTER) {
      this.hasReading = true;
      this.offset = offset;
      this.measuredAt = localTime;
    }
  }
}
