// This folder knows who the customers are: those in the policy file, and those that the admin API
// adds at run time. It also verifies their tokens and keeps their usage history. This file joins
// both kinds of customer into the one directory that a policy asks.

import type { Tally } from '../admission/admission.ts';
import { type Allowance, type Limit, UNLIMITED } from '../core/limit.ts';
import type { ReplicatedMap } from '../core/replicated-map.ts';
import { copyOf } from '../core/text.ts';
import type { Address } from '../http/address.ts';
import type { Directory, Identity } from '../policy/directory.ts';
import { limitsOf, type Rule } from '../policy/rule.ts';
import { groupOf, type LiveCustomers } from './live-customers.ts';
import { idOf, type OwnLimits, type Records, read } from './records.ts';
import type { Row, UsageCounter } from './usage/counter.ts';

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
    /** When the key or its tenant's own numbers lapse. */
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
  private readonly map: ReplicatedMap;
  private readonly holders = new Map<number, Holder>();
  /** The longest time to recover that the store knows each limit to have. */
  private readonly declared = new Map<string, number>();

  constructor(
    readonly listed: Directory,
    private readonly rules: readonly Rule[],
    private readonly live: LiveCustomers,
    private readonly usage: UsageCounter | undefined,
    private readonly declare: (limit: Limit) => void,
  ) {
    this.map = live.map;
    for (const { id, recoveryTime } of limitsOf(rules)) {
      this.declared.set(id, Math.max(recoveryTime, this.declared.get(id) ?? 0));
    }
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
    const record = listed ? undefined : read(this.map, 'consumer', name);
    if (record === undefined) return listed;
    const { tenant, limits } = record;
    const shared = this.tenantRecord(tenant);
    const plan = shared ? shared.plan : (this.listed.planOf(tenant) ?? record.plan);
    return {
      consumer: name,
      tenant,
      plan,
      own: this.ownNumbers(plan, this.limitsInForce(shared), limits),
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

  ownOf(tenant: string | undefined, plan: string | undefined): Identity['own'] {
    return this.ownNumbers(plan, this.limitsInForce(this.tenantRecord(tenant)), undefined);
  }

  banOn(address: () => Address, identity: Identity | undefined): number {
    if (this.live.bans.isEmpty) return 0;
    // So that bans that are over cost nothing for ever.
    this.live.banMap.sweep(1);
    return Math.max(0, this.live.bans.endFor(address, identity) - this.map.now);
  }

  tallyOf(identity: Identity): Tally | undefined {
    const { usage } = this;
    if (usage === undefined || !(identity instanceof Holder)) return usage?.rowOf(identity);
    if (identity.row === undefined || !usage.isCurrent(identity.row))
      identity.row = usage.rowOf(identity);
    return identity.row;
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
    const { consumer, expiresAt } = read(map, 'key', keyHash) ?? {};
    if (consumer === undefined || (expiresAt !== undefined && expiresAt <= map.now))
      return undefined;
    const identity = this.consumer(consumer);
    if (identity === undefined) return undefined;
    const { tenant, plan, own } = identity;
    const ends = [expiresAt, own && this.tenantRecord(tenant)?.until].filter(
      (end): end is number => end !== undefined && end > map.now,
    );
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
      ends.length > 0 ? Math.min(...ends) : undefined,
      live.changes,
      ...groups,
    );
  }

  private tenantRecord(name: string | undefined): Records['tenant'] | undefined {
    return name === undefined || this.listed.hasTenant(name)
      ? undefined
      : read(this.map, 'tenant', name);
  }

  private limitsInForce(tenant: Records['tenant'] | undefined): OwnLimits | undefined {
    return tenant?.until !== undefined && tenant.until <= this.map.now ? undefined : tenant?.limits;
  }

  private ownNumbers(
    plan: string | undefined,
    ...layers: (OwnLimits | undefined)[]
  ): Identity['own'] {
    if (!layers.some(Boolean)) return undefined;
    const own = new Map<string, Allowance>();
    for (const { limit, vary } of this.rules) {
      const changes = layers.flatMap((layer) =>
        layer && Object.hasOwn(layer, limit.name) ? (layer[limit.name] ?? []) : [],
      );
      const allowance = changes.length > 0 ? vary?.(plan, ...changes) : undefined;
      // Numbers that no longer suit their limit give way to the plan's.
      if (allowance === undefined || Array.isArray(allowance)) continue;
      own.set(limit.name, allowance);
      if (allowance !== UNLIMITED) this.declareIfSlower(allowance);
    }
    return own;
  }

  /** A store guards a limit's usage by how long that takes to recover. */
  private declareIfSlower(limit: Limit): void {
    if (limit.recoveryTime <= (this.declared.get(limit.id) ?? 0)) return;
    this.declared.set(limit.id, limit.recoveryTime);
    this.declare(limit);
  }
}
