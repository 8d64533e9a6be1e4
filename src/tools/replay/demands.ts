import { copyOf } from '../../core/text.ts';
import { Demand, LADDER } from './demand.ts';
import { Overflow } from './overflow.ts';

const MOST_IN_MEMORY = 100_000;

/** How many clients need each burst, at one rate. */
export type BurstCounts = Map<number, number>;

/** The demand of every client. Those that memory has no room for are worked out afterwards. */
export class Demands {
  private readonly held = new Map<string, Demand>();
  private overflow: Overflow | undefined = undefined;

  constructor(private readonly mostInMemory = MOST_IN_MEMORY) {}

  add(key: string, time: number, cost: number): void {
    const demand = this.held.get(key);
    if (demand) demand.add(time, cost);
    else if (this.held.size < this.mostInMemory) this.held.set(copyOf(key), new Demand(time, cost));
    else {
      this.overflow ??= new Overflow();
      this.overflow.add(key, time, cost);
    }
  }

  /** Ends the counting. `bursts` has an entry for each step of the ladder. */
  finish(): { clients: number; bursts: BurstCounts[] } {
    const bursts = LADDER.map((): BurstCounts => new Map());
    let clients = 0;
    const count = (demands: Map<string | number, Demand>): void => {
      clients += demands.size;
      bursts.forEach((counts, step) => {
        for (const demand of demands.values()) {
          const burst = demand.burstAt(step);
          counts.set(burst, (counts.get(burst) ?? 0) + 1);
        }
      });
    };
    count(this.held);
    for (const play of this.overflow?.drain() ?? []) {
      const demands = new Map<number, Demand>();
      play((client, time, cost) => {
        const demand = demands.get(client);
        if (demand) demand.add(time, cost);
        else demands.set(client, new Demand(time, cost));
      });
      count(demands);
    }
    return { clients, bursts };
  }
}
