// A request may pay overage only because other requests had reserved the plan's count. When those are settled or
// refunded, the count has room again, and this moves what was paid beyond it back onto it. A reset or a loss of
// Redis's data makes room too, so the usage history must agree that the count was not used.

import type { Tally } from '../../admission/front.ts';
import type { SettledCharge } from '../../admission/settlement.ts';
import { readUsageName } from '../../algorithms/usage-names.ts';
import { HOUR_MS, MILLISECOND } from '../../core/clock.ts';
import { loneValueOf } from '../../core/key.ts';
import type { Observer, OveragePayment } from '../../core/observer.ts';
import { inPages } from '../../core/pace.ts';
import type { Charge, Store } from '../../core/store.ts';
import { AccountMap } from '../../stores/account-map.ts';
import type { UsageQuery } from '../database/database.ts';
import { dayOf, storableName, type UsageRow } from '../usage/rows.ts';

/** No call is expected to hold a reservation for longer. */
const KEPT_MS = 15 * 60_000;
/** The wait between two looks at a count is this share of the time that it has been watched, up to the longest. */
const [WAIT_PER_AGE, LONGEST_WAIT_MS] = [0.25, 30_000];
/** Payments of one caller that come within this time are kept as one. */
const JOINED_MS = 60_000;
const MAX_ACCOUNTS = 250_000;
const CHECKED_AT_ONCE = 128;

type Recorder = (Pick<Tally, 'spend'> & { readonly tenant?: string | undefined }) | undefined;

/** Times are by `performance.now()`. */
interface Watched {
  /** The latest payment. All the parts share its limits and period. */
  payment: OveragePayment;
  parts: { readonly tally: Recorder; readonly since: number; tokens: number }[];
  readonly since: number;
  dueAt: number;
}

const periodOf = ({ quota }: OveragePayment, at: number): number => quota.limit.windowAt(at).start;

export class Rebalancer implements Observer {
  private readonly watched = new AccountMap<Watched>();

  constructor(
    private readonly store: Store,
    /** The usage history, with all that this node has counted. */
    private readonly history: (query: UsageQuery) => AsyncIterable<UsageRow[]>,
    private readonly onMoved: (charge: Charge) => void,
  ) {}

  billed(payment: OveragePayment, tally: Recorder): void {
    const { quota, cost, at } = payment;
    if (cost === 0 || quota.limit.count === 0 || (quota as SettledCharge).settlement === undefined)
      return;
    const now = performance.now();
    let watched = this.watched.get(payment);
    const isAlike =
      watched?.payment.quota.limit.count === quota.limit.count &&
      periodOf(watched.payment, watched.payment.at) === periodOf(payment, at);
    if (watched === undefined || !isAlike) {
      if (this.watched.size >= MAX_ACCOUNTS) return;
      watched = { payment, parts: [], since: now, dueAt: now };
      this.watched.set(payment, watched);
    }
    watched.payment = payment;
    const part = watched.parts.findLast(
      (each) => each.tally === tally && each.since >= now - JOINED_MS,
    );
    if (part) part.tokens += cost;
    else watched.parts.push({ tally, since: now, tokens: cost });
  }

  /** With `isStopping`, every count is looked at, and not only those that are due. */
  async run(isStopping = false): Promise<void> {
    for await (const page of inPages(this.watched.values(), CHECKED_AT_ONCE)) {
      const now = performance.now();
      await Promise.all(
        page
          .filter(({ dueAt }) => isStopping || dueAt <= now)
          .map((each) => this.rebalance(each, now)),
      );
    }
  }

  private async rebalance(watched: Watched, now: number): Promise<void> {
    const { store } = this;
    const { payment } = watched;
    const { limit, key } = payment.quota;
    watched.dueAt = now + Math.min((now - watched.since) * WAIT_PER_AGE, LONGEST_WAIT_MS);
    const { remaining, degraded, at } = await store.inspect({ limit, key });
    const isSamePeriod = periodOf(payment, at) === periodOf(payment, payment.at);
    watched.parts = watched.parts.filter(
      ({ since, tokens }) => isSamePeriod && tokens > 0 && since > now - KEPT_MS,
    );
    if (watched.parts.length === 0 && this.watched.get(payment) === watched)
      this.watched.delete(payment);
    if (remaining === 0 || degraded || watched.parts.length === 0) return;
    const room = Math.min(remaining, limit.count - (await this.recordedOnCount(watched, at)));
    const cost = Math.min(
      room,
      watched.parts.reduce((sum, { tokens }) => sum + tokens, 0),
    );
    if (cost <= 0 || !(await store.consume([{ limit, key, cost }])).allowed) return;
    this.onMoved({ limit, key, cost });
    let left = cost;
    for (const part of watched.parts) {
      const tokens = Math.min(left, part.tokens);
      part.tally?.spend(payment.limit.name, -tokens);
      part.tokens -= tokens;
      left -= tokens;
    }
    await store.adjust([{ limit: payment.limit, key, cost: -cost }], payment.at);
  }

  /** The history is by the hour, so for a window that starts within one this may be too high, and never too low. */
  private async recordedOnCount({ payment, parts }: Watched, now: number): Promise<number> {
    const { limit, key } = payment.quota;
    const start = periodOf(payment, now) / MILLISECOND;
    const from = limit.monthly ? start : start - (start % HOUR_MS);
    const name = storableName(loneValueOf(key));
    const names =
      limit.billing?.by === 'tenant'
        ? { tenant: name }
        : { tenant: storableName(parts[0]?.tally?.tenant), consumer: name };
    let used = 0;
    for await (const page of this.history({
      from: dayOf(from),
      to: dayOf(now / MILLISECOND),
      ...names,
    })) {
      for (const [each, tokens] of page
        .filter(({ hour }) => hour >= from)
        .flatMap((row) => Object.entries(row.tokens))) {
        const { kind, of, currency } = readUsageName(each);
        if (kind === 'model' || of !== limit.name || currency !== limit.currency) continue;
        used += kind === 'limit' ? tokens : -tokens;
      }
    }
    return used;
  }
}
