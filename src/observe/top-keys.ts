import type { Decision, Outcome } from '../core/decision.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import type { Charge } from '../core/store.ts';
import { HeavyHitters } from './heavy-hitters.ts';

export const WINDOW_SECONDS = 300;
const SLICES = 5;
const SKETCH_KEYS = 2048;
const KEYS_OF_A_PAST_SLICE = 256;

export interface TopKey {
  readonly limit: string;
  readonly key: string;
  readonly count: number;
}

export interface TopLists {
  readonly refused: TopKey[];
  readonly heaviest: TopKey[];
}

/** Adds up the counts of each key, and gives the largest `count` of them. */
export function largestOf(keys: readonly TopKey[], count: number): TopKey[] {
  const sums = new Map<string, TopKey>();
  for (const each of keys) {
    const id = `${each.limit.length} ${each.limit}${each.key}`;
    const known = sums.get(id);
    sums.set(id, known ? { ...each, count: known.count + each.count } : each);
  }
  return [...sums.values()].sort((a, b) => b.count - a.count).slice(0, count);
}

/** One limit's weightiest keys, in slices of time so that old traffic drops out. */
class RecentKeys {
  current = new HeavyHitters(SKETCH_KEYS);
  private past: TopKey[][] = [];

  constructor(private readonly limit: string) {}

  endSlice(): void {
    this.past = [largestOf(this.inCurrent(), KEYS_OF_A_PAST_SLICE), ...this.past];
    this.past.splice(SLICES - 1);
    this.current = new HeavyHitters(SKETCH_KEYS);
  }

  largest(count: number): TopKey[] {
    return largestOf(this.inCurrent().concat(...this.past), count);
  }

  private inCurrent(): TopKey[] {
    return this.current.counts().map(([key, count]) => ({ limit: this.limit, key, count }));
  }
}

type Lists = Record<keyof TopLists, RecentKeys>;

/** The keys that were refused most, and those that spent most, of late and in bounded memory. */
export class TopKeys implements Observer {
  private byLimit = new Map<string, Lists>();
  private readonly timer = setInterval(
    () => this.endSlice(),
    (WINDOW_SECONDS * 1000) / SLICES,
  ).unref();

  useLimits(names: readonly string[]): void {
    const listsOf = (name: string): Lists =>
      this.byLimit.get(name) ?? { refused: new RecentKeys(name), heaviest: new RecentKeys(name) };
    this.byLimit = new Map(names.map((name) => [name, listsOf(name)]));
  }

  decided({ allowed, outcomes }: Decision, charges: readonly Charge[]): void {
    for (let i = 0; i < charges.length; i++) {
      const { limit, key, cost } = charges[i] as Charge;
      const outcome = outcomes[i] as Outcome;
      const lists = this.byLimit.get(limit.name);
      if (outcome.allowed) {
        if (allowed) lists?.heaviest.current.add(key, cost);
      } else if (!outcome.unavailable) {
        lists?.refused.current.add(key, 1);
      }
    }
  }

  rejected(_code: FaultCode, decision?: Decision, charges: readonly Charge[] = []): void {
    if (decision) this.decided(decision, charges);
  }

  corrected({ limit, key, cost }: Charge): void {
    this.byLimit.get(limit.name)?.heaviest.current.add(key, cost);
  }

  /** Of one limit, or of all. */
  lists(limit: string | undefined, count: number): TopLists {
    const chosen = [...this.byLimit].filter(([name]) => limit === undefined || name === limit);
    const largest = (list: keyof TopLists): TopKey[] =>
      largestOf(
        chosen.flatMap(([, lists]) => lists[list].largest(count)),
        count,
      );
    return { refused: largest('refused'), heaviest: largest('heaviest') };
  }

  close(): void {
    clearInterval(this.timer);
  }

  private endSlice(): void {
    for (const { refused, heaviest } of this.byLimit.values()) {
      refused.endSlice();
      heaviest.endSlice();
    }
  }
}
