// This folder knows who the customers are: those in the policy file, and those that the admin API
// adds at run time. It also verifies their tokens and keeps their usage history. This file joins
// both kinds of customer into the one directory that a policy asks.

import type { Tally } from '../admission/front.ts';
import type { Grants } from '../admission/overage.ts';
import type { MonthlyCalendar } from '../core/billing-periods.ts';
import { MILLISECOND } from '../core/clock.ts';
import type { Limit } from '../core/limit.ts';
import type { ReplicatedMap } from '../core/replicated-map.ts';
import { copyOf } from '../core/text.ts';
import type { Window } from '../core/windows.ts';
import type { Address } from '../http/address.ts';
import type { Directory, Identity, ModelCosts, Terms } from '../policy/directory.ts';
import type { Rule } from '../policy/rule.ts';
import { billingCalendarOf } from './billing/periods.ts';
import { currencyOf, currencyOfPrices } from './billing/units.ts';
import { groupOf, type LiveCustomers } from './live-customers.ts';
import { asOf, type Customer, idOf, read } from './records.ts';
import { TermsReader } from './terms.ts';
import type { Row, UsageCounter } from './usage/counter.ts';
import type { TeamCosts } from './usage/team-costs.ts';

const MAX_REMEMBERED = 250_000;

/** All that a request needs of a key's holder, in one object. Reading the records takes several times as long. */
class Holder implements Identity {
  row: Row | undefined = undefined;

  constructor(
    readonly keyHash: string,
    readonly consumer: string,
    readonly tenant: string | undefined,
    readonly plan: string | undefined,
    readonly own: Identity['own'],
    readonly cycle: Identity['cycle'],
    readonly isPaused: true | undefined,
    /** When the key or some own numbers lapse, or the plan changes. */
    readonly goodUntil: number | undefined,
    /** The count of changes when it was read, and the groups of its three records. */
    readonly readAt: number,
    readonly keyGroup: number,
    readonly consumerGroup: number,
    readonly tenantGroup: number,
  ) {}
}

/** A policy file's own customers, and behind them those that are changed at run time. */
export class LiveDirectory implements Directory {
  readonly grants: Grants;
  private readonly map: ReplicatedMap;
  private readonly holders = new Map<number, Holder>();
  private readonly terms: TermsReader;
  private readonly calendar: MonthlyCalendar;
  /** A request with a token asks about its tenant several times over. */
  private lastTenant: [text: string | undefined, record: Customer | undefined] = [
    undefined,
    undefined,
  ];

  constructor(
    readonly listed: Directory,
    private readonly rules: readonly Rule[],
    private readonly live: LiveCustomers,
    private readonly usage: UsageCounter | undefined,
    declare: (limit: Limit) => void,
    private readonly costs?: TeamCosts,
  ) {
    this.map = live.map;
    this.grants = live.ledgers;
    this.terms = new TermsReader(rules, declare);
    this.calendar = billingCalendarOf(rules);
  }

  get hasKeys(): boolean {
    return this.live.hasKeys || this.listed.hasKeys;
  }

  get isIncomplete(): boolean {
    return !this.live.isWhole;
  }

  holderOf(keyHash: string): Identity | undefined {
    const listed = this.listed.holderOf(keyHash);
    if (listed) return listed;
    // A number is found with fewer cache misses than text.
    const shortHash = Number.parseInt(keyHash.slice(0, 7), 16);
    const known = this.holders.get(shortHash);
    if (known?.keyHash === keyHash && this.isCurrent(known)) return known;
    const holder = this.readHolder(keyHash);
    if (this.holders.size >= MAX_REMEMBERED) this.holders.clear();
    if (holder) this.holders.set(shortHash, holder);
    return holder;
  }

  consumer(name: string): Identity | undefined {
    const listed = this.listed.consumer(name);
    const record = listed ? undefined : asOf(read(this.map, 'consumer', name), this.map.now);
    if (record === undefined) return listed;
    const { tenant, limits } = record;
    const shared = this.tenantRecord(tenant);
    const plan = shared ? shared.plan : (this.listed.planOf(tenant) ?? record.plan);
    return {
      consumer: name,
      tenant,
      plan,
      own: this.terms.ownNumbers(plan, shared?.limits, limits),
      cycle: this.terms.cycleOf(tenant === undefined ? record : shared),
    };
  }

  /** Only the file's. The others may be millions. */
  consumers(): Identity[] {
    return this.listed.consumers();
  }

  hasTenant(name: string): boolean {
    return this.listed.hasTenant(name) || this.tenantRecord(name) !== undefined;
  }

  planOf(tenant: string | undefined): string | undefined {
    return this.listed.planOf(tenant) ?? this.tenantRecord(tenant)?.plan;
  }

  termsOf(tenant: string | undefined, plan: string | undefined): Terms {
    const record = this.tenantRecord(tenant);
    return { own: this.terms.ownNumbers(plan, record?.limits), cycle: this.terms.cycleOf(record) };
  }

  banOn(address: () => Address, identity: Identity | undefined): number {
    if (this.live.bans.isEmpty) return 0;
    // So that bans that are over cost nothing for ever.
    this.live.banMap.sweep(1);
    return Math.max(0, this.live.bans.endFor(address, identity) - this.map.now);
  }

  tallyOf(identity: Identity): Tally | undefined {
    const { usage } = this;
    const holder = identity instanceof Holder ? identity : undefined;
    if (holder?.row && usage?.isCurrent(holder.row)) return holder.row;
    const row = usage?.rowOf(identity, (time) => this.periodOf(identity, time));
    if (holder) holder.row = row;
    return row;
  }

  async costsOf(identity: Identity): Promise<ModelCosts | undefined> {
    const period = this.periodOf(identity, Math.floor(this.map.now * MILLISECOND));
    const costs = await this.costs?.of(identity, period);
    // With no limit in money the policy may have no prices, and a cost of 0 would then be false.
    const isPriced = costs && (costs.byModel.size > 0 || currencyOf(this.rules) !== undefined);
    return isPriced ? { ...costs, currency: currencyOfPrices(this.rules) } : undefined;
  }

  private periodOf({ cycle }: Identity, time: number): Window {
    return cycle?.periodAt(this.calendar, time) ?? this.calendar.windowAt(time);
  }

  private isCurrent({ readAt, keyGroup, consumerGroup, tenantGroup, goodUntil }: Holder): boolean {
    const { changedAt } = this.live;
    const latest = Math.max(
      changedAt[keyGroup] ?? 0,
      changedAt[consumerGroup] ?? 0,
      changedAt[tenantGroup] ?? 0,
    );
    return latest <= readAt && (goodUntil === undefined || goodUntil > this.map.now);
  }

  private readHolder(keyHash: string): Holder | undefined {
    const { map, live } = this;
    const { consumer, expiresAt, paused } = read(map, 'key', keyHash) ?? {};
    if (consumer === undefined || (expiresAt !== undefined && expiresAt <= map.now))
      return undefined;
    // These are read first, so that one which comes just now is not missed.
    const record = read(map, 'consumer', consumer);
    const ends = [record, this.tenantRecord(record?.tenant)]
      .flatMap((each) => [each?.until, each?.next?.at])
      .concat(expiresAt)
      .filter((end): end is number => end !== undefined && end > map.now);
    const identity = this.consumer(consumer);
    if (identity === undefined) return undefined;
    const { tenant, plan, own, cycle } = identity;
    const groups = [
      idOf('key', keyHash),
      idOf('consumer', consumer),
      idOf('tenant', tenant ?? ''),
    ].map(groupOf) as [number, number, number];
    return new Holder(
      copyOf(keyHash),
      consumer,
      tenant,
      plan,
      own,
      cycle,
      paused,
      ends.length > 0 ? Math.min(...ends) : undefined,
      live.changes,
      ...groups,
    );
  }

  private tenantRecord(name: string | undefined): Customer | undefined {
    if (name === undefined || this.listed.hasTenant(name)) return undefined;
    const text = this.map.get(idOf('tenant', name));
    if (text !== this.lastTenant[0]) this.lastTenant = [text, text && JSON.parse(text)];
    return asOf(this.lastTenant[1], this.map.now);
  }
}
