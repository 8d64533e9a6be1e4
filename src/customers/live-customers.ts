import { hashOf } from '../core/hash.ts';
import { forEachPaced } from '../core/pace.ts';
import type { ReplicatedMap } from '../core/replicated-map.ts';
import { SplitMap } from '../core/split-map.ts';
import { Ledgers } from './billing/ledgers.ts';
import { Schedule } from './billing/schedule.ts';
import { CallerBans } from './caller-bans.ts';
import { partsOf, type Records } from './records.ts';

const GROUPS = 4096;
const KEY = 'key:';
const NONE: readonly string[] = [];

export const groupOf = (id: string): number => hashOf(id, 0) & (GROUPS - 1);

/** The customers that are changed at run time, with what it takes to find them quickly. */
export class LiveCustomers {
  readonly bans = new CallerBans();
  readonly ledgers = new Ledgers();
  /** The tenants and consumers that have a `next` plan. */
  readonly nextPlans = new Schedule();
  /** The ids of those whose anchor has changed. */
  readonly withEarlierAnchors = new Set<string>();
  /** How many have metadata. */
  withMetadata = 0;
  /** How many tenants and consumers name each plan. */
  readonly plans = new Map<string, number>();
  /** The ids of the tenants and consumers that have numbers of their own. */
  readonly withOwnNumbers = new Set<string>();
  /** Set while stored records have yet to be moved into the database. */
  awaitsMove = false;
  /** Counts every change. */
  changes = 0;
  /** That count when a record of each group last changed, so that what was read of the others stays good. */
  readonly changedAt = new Float64Array(GROUPS);
  /** Of tenants and consumers. */
  private count = 0;
  private readonly consumerCounts = new SplitMap<number>();
  private keyCount = 0;
  private indexing: Promise<void> | undefined = undefined;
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
      if (before) this.index(id, before, -1);
      if (text) this.index(id, text, 1);
    });
  }

  /** Whether this node knows every customer, and so may tell a caller that its key is unknown. */
  get isWhole(): boolean {
    return this.map.isLoaded && !this.awaitsMove;
  }

  get isEmpty(): boolean {
    return this.count === 0;
  }

  get hasKeys(): boolean {
    return this.keyCount > 0;
  }

  /** Only the admin API asks for a consumer's keys, so a node starts without that index, and many never build it. */
  indexKeys(): Promise<void> {
    this.indexing ??= Promise.resolve().then(() =>
      forEachPaced(this.map.entries.values(), ({ id, text }) => {
        if (text && id.startsWith(KEY)) this.indexKey(id, text, 1);
      }),
    );
    return this.indexing;
  }

  /** Wait for `indexKeys` first. */
  keyHashesOf(consumer: string): string[] {
    return (this.keys.get(consumer) ?? NONE).map((id) => partsOf(id)[1]);
  }

  consumersIn(tenant: string): number {
    return this.consumerCounts.get(tenant) ?? 0;
  }

  private indexKey(id: string, text: string, step: 1 | -1): void {
    const { consumer }: Records['key'] = JSON.parse(text);
    const others = this.keys.get(consumer)?.filter((each) => each !== id) ?? NONE;
    if (step === 1) this.keys.set(consumer, others.concat(id));
    else if (others.length > 0) this.keys.set(consumer, others);
    else this.keys.delete(consumer);
  }

  private index(id: string, text: string, step: 1 | -1): void {
    if (id.startsWith(KEY)) {
      this.keyCount += step;
      if (this.indexing) this.indexKey(id, text, step);
    } else if (id.startsWith('consumer:') || id.startsWith('tenant:')) {
      this.indexCustomer(id, JSON.parse(text), step);
    } else if (id.startsWith('grant:')) {
      this.ledgers.index(id, JSON.parse(text), step);
    } else if (id.startsWith('former:') && JSON.parse(text).earlierAnchors) {
      this.withEarlierAnchors[step === 1 ? 'add' : 'delete'](id);
    }
  }

  private indexCustomer(id: string, record: Records['consumer'], step: 1 | -1): void {
    const { plan, tenant, limits, next, earlierAnchors, metadata } = record;
    const change = step === 1 ? 'add' : 'delete';
    this.count += step;
    if (metadata) this.withMetadata += step;
    if (limits) this.withOwnNumbers[change](id);
    if (earlierAnchors) this.withEarlierAnchors[change](id);
    if (next) this.nextPlans[change](id, next.at);
    if (next?.plan) addTo(this.plans, next.plan, step);
    if (plan !== undefined) addTo(this.plans, plan, step);
    if (tenant !== undefined) addTo(this.consumerCounts, tenant, step);
  }
}

function addTo(counts: Map<string, number> | SplitMap<number>, name: string, step: number): void {
  const count = (counts.get(name) ?? 0) + step;
  if (count > 0) counts.set(name, count);
  else counts.delete(name);
}
