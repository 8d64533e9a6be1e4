import { SECOND, systemClock } from '../../core/clock.ts';

const REMEASURE_AFTER = 2 * SECOND;

/** Redis's time, as far as this node can tell. Its own clock only measures how long ago it heard. */
export class RedisClock {
  private offset = 0;
  private measuredAt = 0;

  readonly now = (): number => systemClock() + this.offset;

  /** The time that a script is told to use. 0 has it read Redis's own clock. */
  scriptTime(): number {
    return 0;
  }

  /** A reply is always a little old, so of recent readings the one furthest ahead is the best. */
  saw(redisTime: number, sure: boolean): void {
    const localTime = systemClock();
    const offset = redisTime - localTime;
    if (sure || offset > this.offset || localTime - this.measuredAt > REMEASURE_AFTER) {
      this.offset = offset;
      this.measuredAt = localTime;
    }
  }
}
