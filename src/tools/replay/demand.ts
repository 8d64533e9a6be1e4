// A token is this many units, so that a rate for the hour drains whole units each millisecond.
const UNITS = 3_600_000;

const steps = (unit: string, perHour: number, counts: number[]): Step[] =>
  counts.map((count) => ({ rate: `${count}/${unit}`, perHour: count * perHour }));

export interface Step {
  readonly rate: string;
  readonly perHour: number;
}

/** The rates that are tried, slowest first. */
export const LADDER: readonly Step[] = [
  ...steps('min', 60, [1, 2, 5, 10, 20, 30]),
  ...steps(
    's',
    3600,
    [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((n) => n * 10 ** power)),
  ),
];

/** The least burst that one client needs at each rate, to have nothing refused. */
export class Demand {
  private at: number;
  private lastCost: number;
  private largestCost: number;
  /**
   * The backlog and its peak at each rate, in turn. It ends at the first rate which has always
   * drained one request before the next came, as every faster one then has too.
   */
  private readonly backlogs: number[] = [];

  constructor(time: number, cost: number) {
    this.at = time;
    this.lastCost = cost * UNITS;
    this.largestCost = this.lastCost;
  }

  add(time: number, cost: number): void {
    const { backlogs } = this;
    const units = cost * UNITS;
    for (let step = 0; step < LADDER.length; step++) {
      const drained = (LADDER[step] as Step).perHour * (time - this.at);
      const left = Math.max(0, (backlogs[2 * step] ?? this.lastCost) - drained);
      if (left === 0 && 2 * step >= backlogs.length) break;
      backlogs[2 * step] = left + units;
      backlogs[2 * step + 1] = Math.max(backlogs[2 * step + 1] ?? this.largestCost, left + units);
    }
    this.at = time;
    this.lastCost = units;
    this.largestCost = Math.max(this.largestCost, units);
  }

  burstAt(step: number): number {
    return Math.max(1, Math.ceil((this.backlogs[2 * step + 1] ?? this.largestCost) / UNITS));
  }
}
