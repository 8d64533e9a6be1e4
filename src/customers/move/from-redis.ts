// Version 0.1 kept a fleet's records in replicated maps in Redis: `customers`, and `usage.DAY` for each
// day. Its nodes write there until the last one stops, so these are only read, and followed for changes.

import { DAY_MS } from '../../core/clock.ts';
import { inPages } from '../../core/pace.ts';
import type { Entry, RemotePage, ReplicatedMap } from '../../core/replicated-map.ts';
import type { Store } from '../../core/store.ts';
import { replicatedMapOf } from '../../core/store-roles.ts';
import type { Database } from '../database/database.ts';
import type { LiveCustomers } from '../live-customers.ts';
import { isBan, isOfCustomer, mergeEntries, mergeRows, rowsOfPage } from '../merge.ts';
import { idOf, read } from '../records.ts';
import { dayOf, daysBetween } from '../usage/rows.ts';

const CUSTOMERS = 'customers';
const USAGE = 'usage.';
const END = Number.MAX_SAFE_INTEGER;
const HEADS_AT_ONCE = 32;
const CLAIM_KEPT_MS = 3650 * DAY_MS;

export class OldRedisRecords {
  private readonly claims: ReplicatedMap;

  constructor(
    private readonly store: Store,
    private readonly live: LiveCustomers,
  ) {
    this.claims = replicatedMapOf(store, 'moved');
  }

  /** The names of the maps that exist: the customers, and `days` of usage. With `onlyChanged`, only those with changes that are not yet moved. */
  async find(days: number, onlyChanged: boolean): Promise<string[]> {
    const { now } = this.live.map;
    const usage = [...daysBetween(dayOf(now - days * DAY_MS), dayOf(now + DAY_MS))];
    const names = [CUSTOMERS, ...usage.map((day) => USAGE + day)];
    const found: string[] = [];
    for await (const some of inPages(names, HEADS_AT_ONCE)) {
      const heads = await Promise.all(some.map((name) => this.pageOf(name, END)));
      for (const [i, name] of some.entries()) {
        const { epoch, last } = heads[i] as RemotePage;
        if (epoch !== '' && !(onlyChanged && this.positionIn(name, epoch) >= last))
          found.push(name);
      }
    }
    return found;
  }

  /** Whether these maps hold anything but bans. */
  async holdRecords(names: readonly string[]): Promise<boolean> {
    if (names.some((name) => name !== CUSTOMERS)) return true;
    for await (const { entries } of names.length > 0 ? this.pagesOf(CUSTOMERS, 0) : [])
      if (entries.some(isOfCustomer)) return true;
    return false;
  }

  /** Bans stay in Redis, in a map of their own, so they need no database. */
  async copyBans(): Promise<void> {
    for await (const { entries } of this.pagesOf(CUSTOMERS, 0))
      await this.live.banMap.absorb(entries.filter(isBan));
  }

  /** The id of the database that these are moved to, if any has claimed them. */
  async owner(): Promise<string | undefined> {
    await this.claims.remote?.catchUp();
    return this.claims.get('database');
  }

  /** Gives the owner, which is this database unless another was first. */
  claimFor(id: string): Promise<string> {
    return this.claims.change((transaction) => {
      const owner = transaction.get('database');
      if (owner === undefined) transaction.set('database', id, this.claims.now + CLAIM_KEPT_MS);
      return owner ?? id;
    });
  }

  /** Moves what is new in one. The position is noted in the database, so it goes back with a restore of that. */
  async move(name: string, database: Database): Promise<void> {
    const { live } = this;
    const { epoch } = await this.pageOf(name, END);
    for await (const page of this.pagesOf(name, this.positionIn(name, epoch))) {
      if (page.epoch !== epoch) return this.move(name, database);
      if (name === CUSTOMERS) await mergeEntries(live, page.entries);
      else await mergeRows(database, rowsIn(name, page.entries));
      if (page.upTo < page.last) continue;
      const text = JSON.stringify({ position: `${epoch} ${page.upTo}` });
      await live.map.change((transaction) => transaction.set(idOf('move', name), text));
    }
  }

  private positionIn(name: string, epoch: string): number {
    const [noted, position] = read(this.live.map, 'move', name)?.position.split(' ') ?? [];
    return noted === epoch ? Number(position) : 0;
  }

  private async *pagesOf(name: string, after: number): AsyncGenerator<RemotePage> {
    for (let position = after; ; ) {
      const page = await this.pageOf(name, position);
      yield page;
      if (page.upTo === page.last) return;
      position = page.upTo;
    }
  }

  private pageOf(name: string, after: number): Promise<RemotePage> {
    return replicatedMapOf(this.store, name).remote?.pageAfter?.(after) as Promise<RemotePage>;
  }
}

const rowsIn = (name: string, pages: readonly Entry[]): ReturnType<typeof rowsOfPage> =>
  pages.flatMap(({ id, version, text }) =>
    rowsOfPage(name.slice(USAGE.length), id, version, JSON.parse(text)),
  );
