import { hashOf } from '../core/hash.ts';
import type { ReplicatedMap } from '../core/replicated-map.ts';
import { SplitMap } from '../core/split-map.ts';
import { CallerBans } from './caller-bans.ts';
import { type Kind, partsOf, type Records } from './records.ts';

const GROUPS = 4096;
const NONE: readonly string[] = [];

export const groupOf = (id: string): number => hashOf(id, 0) & (GROUPS - 1);

/** The customers that are changed at run time, with what it takes to find them quickly. */
export class LiveCustomers {
  readonly bans = new CallerBans();
  /** How many tenants and consumers name each plan. */
  readonly plans = new Map<string, number>();
  /** Counts every change. */
  changes = 0;
  /** That count when a record of each group last changed, so that what was read of the others stays good. */
  readonly changedAt = new Float64Array(GROUPS);
  private readonly consumerCounts = new SplitMap<number>();
  /** The ids of each consumer's keys. */
  private readonly keys = new SplitMap<readonly string[]>();

  /** `map` has the database's records. Bans are in the store, so they work without one. */
  constructor(
    readonly map: ReplicatedMap,
    readonly banMap: ReplicatedMap,
  ) {
    banMap.watch((id, text, before) => {
      if (partsOf(id)[0] !== 'ban') return;
      if (before) this.bans.remove(id, JSON.parse(before));
      if (text) this.bans.add(id, JSON.parse(text));
    });
    map.watch((id, text, before) => {
      this.changedAt[groupOf(id)] = ++this.changes;
      if (before) this.index(id, JSON.parse(before), -1);
      if (text) this.index(id, JSON.parse(text), 1);
    });
  }

  get hasKeys(): boolean {
    return this.keys.size > 0;
  }

  keyHashesOf(consumer: string): string[] {
    return (this.keys.get(consumer) ?? NONE).map((id) => partsOf(id)[1]);
  }

  consumersIn(tenant: string): number {
    return this.consumerCounts.get(tenant) ?? 0;
  }

  private index(id: string, record: Records[Kind], step: 1 | -1): void {
    const [kind] = partsOf(id);
    if (kind === 'key') {
      const { consumer } = record as Records['key'];
      const others = (this.keys.get(consumer) ?? NONE).filter((each) => each !== id);
      if (step === 1) this.keys.set(consumer, others.concat(id));
      else if (others.length > 0) this.keys.set(consumer, others);
      else this.keys.delete(consumer);
    } else if (kind === 'tenant' || kind === 'consumer') {
      const { plan, tenant } = record as Records['consumer'];
      if (plan !== undefined) addTo(this.plans, plan, step);
      if (tenant !== undefined) addTo(this.consumerCounts, tenant, step);
    }
  }
}

function addTo(counts: Map<string, number> | SplitMap<number>, name: string, step: number): void {
  const count = (counts.get(name) ?? 0) + step;
  if (count > 0) counts.set(name, count);
  else counts.delete(name);
}
