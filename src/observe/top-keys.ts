import type { Decision, Outcome } from '../core/decision.ts';
import { GLOBAL_KEY, namePart } from '../core/key.ts';
import type { Limit } from '../core/limit.ts';
import type { DecisionRecord, FaultCode, Observer } from '../core/observer.ts';
import type { Charge } from '../core/store.ts';
import { HeavyHitters } from './heavy-hitters.ts';

export const WINDOW_SECONDS = 300;
const SLICES = 5;
const SKETCH_KEYS = 2048;
const KEYS_OF_A_PAST_SLICE = 256;
const DESCRIBED_PER_SECOND = 200;
const ONE_IN = 32;

export interface TopKey {
  readonly limit: string;
  readonly key: string;
  readonly count: number;
  /** Set in `heaviest` for a limit in money, whose count is in millionths of this. */
  readonly currency?: string | undefined;
  /** Only in `turnedAway`, where `limit` is empty unless a limit was the cause. */
  readonly cause?: string;
}

export const LISTS = ['refused', 'wouldRefuse', 'turnedAway', 'heaviest'] as const;

export type TopLists = Record<(typeof LISTS)[number], TopKey[]>;

/** Adds up the counts of each key, and gives the largest `count` of them. */
export function largestOf(keys: readonly TopKey[], count: number): TopKey[] {
  const sums = new Map<string, TopKey>();
  for (const each of keys) {
    const id = `${each.cause} ${each.currency} ${each.limit.length} ${each.limit}${each.key}`;
    const known = sums.get(id);
    sums.set(id, known ? { ...each, count: known.count + each.count } : each);
  }
  return [...sums.values()].sort((a, b) => b.count - a.count).slice(0, count);
}

/** One limit's weightiest keys, in slices of time so that old traffic drops out. */
class RecentKeys {
  current = new HeavyHitters(SKETCH_KEYS);
  private past: TopKey[][] = [];

  constructor(readonly about: Pick<TopKey, 'limit' | 'cause' | 'currency'>) {}

  endSlice(): void {
    this.past = [largestOf(this.inCurrent(), KEYS_OF_A_PAST_SLICE), ...this.past];
    this.past.splice(SLICES - 1);
    this.current = new HeavyHitters(SKETCH_KEYS);
  }

  largest(count: number): TopKey[] {
    return largestOf(this.inCurrent().concat(...this.past), count);
  }

  private inCurrent(): TopKey[] {
    return this.current.counts().map(([key, count]) => ({ ...this.about, key, count }));
  }
}

type Lists = Record<Exclude<keyof TopLists, 'turnedAway'>, RecentKeys>;

/** The keys that were refused most, and those that spent most, of late and in bounded memory. */
export class TopKeys implements Observer {
  private byLimit = new Map<string, Lists>();
  private readonly byCause = new Map<string, RecentKeys>();
  private second = 0;
  private refusalsThisSecond = 0;
  private readonly timer = setInterval(
    () => this.endSlice(),
    (WINDOW_SECONDS * 1000) / SLICES,
  ).unref();

  useLimits(limits: readonly Pick<Limit, 'name' | 'currency'>[]): void {
    const listsOf = (name: string, currency: string | undefined): Lists => {
      const known = this.byLimit.get(name);
      if (known && known.heaviest.about.currency === currency) return known;
      return {
        refused: new RecentKeys({ limit: name }),
        wouldRefuse: new RecentKeys({ limit: name }),
        heaviest: new RecentKeys({ limit: name, ...(currency && { currency }) }),
      };
    };
    this.byLimit = new Map(limits.map(({ name, currency }) => [name, listsOf(name, currency)]));
  }

  decided({ allowed, outcomes }: Decision, charges: readonly Charge[]): void {
    for (let i = 0; i < charges.length; i++) {
      const { limit, key, cost } = charges[i] as Charge;
      const outcome = outcomes[i] as Outcome;
      const lists = this.byLimit.get(limit.name);
      if (outcome.allowed) {
        if (allowed) lists?.heaviest.current.add(key, cost);
      } else if (!outcome.unavailable) {
        (limit.shadow ? lists?.wouldRefuse : lists?.refused)?.current.add(key, 1);
      }
    }
  }

  rejected(_code: FaultCode, decision?: Decision, charges: readonly Charge[] = []): void {
    if (decision) this.decided(decision, charges);
  }

  /** Counts the callers that no limit's key would name. Describing is slow, so a flood is sampled. */
  refused(_key: string, describe: () => DecisionRecord): void {
    const second = Math.floor(Date.now() / 1000);
    if (second !== this.second) [this.second, this.refusalsThisSecond] = [second, 0];
    const isFlood = ++this.refusalsThisSecond > DESCRIBED_PER_SECOND;
    if (isFlood && Math.random() * ONE_IN >= 1) return;
    const { cause = '', limitedBy, limits, consumer, tenant, address } = describe();
    const isAway = cause === 'store-unavailable';
    const shared = limits.find(
      ({ key, allowed, shadow }) => key === GLOBAL_KEY && !allowed && !shadow,
    );
    if (limitedBy !== undefined && !isAway && !shared) return;
    const limit = isAway ? '' : (shared?.limit ?? '');
    const id = `${cause} ${limit}`;
    const callers = this.byCause.get(id) ?? new RecentKeys({ limit, cause });
    this.byCause.set(id, callers);
    const name = consumer ?? tenant;
    callers.current.add(name === undefined ? address : namePart(name), isFlood ? ONE_IN : 1);
  }

  corrected({ limit, key, cost }: Charge): void {
    this.byLimit.get(limit.name)?.heaviest.current.add(key, cost);
  }

  /** The largest `count` of each limit and cause, for one limit or for all. */
  lists(limit: string | undefined, count: number): TopLists {
    const chosen = [...this.byLimit].filter(([name]) => limit === undefined || name === limit);
    const largest = (list: keyof Lists): TopKey[] =>
      chosen.flatMap(([, lists]) => lists[list].largest(count));
    const isChosen = ({ limit: name }: TopKey): boolean =>
      (limit ?? name) === name && (name === '' || this.byLimit.has(name));
    return {
      refused: largest('refused'),
      wouldRefuse: largest('wouldRefuse'),
      turnedAway: [...this.byCause.values()]
        .flatMap((each) => each.largest(count))
        .filter(isChosen),
      heaviest: largest('heaviest'),
    };
  }

  close(): void {
    clearInterval(this.timer);
  }

  private endSlice(): void {
    const ofLimits = [...this.byLimit.values()].flatMap((lists) => Object.values(lists));
    for (const keys of [...ofLimits, ...this.byCause.values()]) keys.endSlice();
  }
}
