// Runs what selling an API needs in the background: events, webhooks, changes of plan, and the check of credits.

import type { Config } from '../config/config.ts';
import { type Observer, together } from '../core/observer.ts';
import type { Store } from '../core/store.ts';
import { Credits } from '../customers/billing/credits.ts';
import { storeDuePlans } from '../customers/billing/plan-changes.ts';
import { Rebalancer } from '../customers/billing/rebalancer.ts';
import { Reconciler } from '../customers/billing/reconciler.ts';
import type { UsageQuery } from '../customers/database/database.ts';
import { QuotaWatcher } from '../customers/events/quota-watcher.ts';
import { WebhookSender } from '../customers/events/webhook-sender.ts';
import type { LiveCustomers } from '../customers/live-customers.ts';
import type { UsageRow } from '../customers/usage/rows.ts';
import { TeamCosts } from '../customers/usage/team-costs.ts';
import { type Logger, LogThrottle } from '../observe/log.ts';
import type { NodeDatabase } from './node-database.ts';

const TICK_MS = 500;
/** Usage is on its way for a moment at each save, and is late only if it still is after this many ticks. */
const TICKS_UNTIL_LATE = 3;

export class NodeBilling {
  readonly observer: Observer;
  readonly teamCosts: TeamCosts;
  /** This process's tries to send a webhook. */
  readonly deliveries = { taken: 0, failed: 0 };
  private readonly watcher: QuotaWatcher;
  private readonly rebalancer: Rebalancer;
  private readonly sender: WebhookSender;
  private readonly reconciler: Reconciler;
  private readonly timer = setInterval(() => this.tick(), TICK_MS).unref();
  private readonly jobs = new Map<string, Promise<unknown>>();
  private readonly faults = new LogThrottle();
  private ticksBehind = 0;
  private isClosed = false;

  constructor(
    private readonly live: LiveCustomers,
    private readonly nodeDatabase: NodeDatabase,
    store: Store,
    log: Logger,
  ) {
    const { database, usage } = nodeDatabase;
    this.watcher = new QuotaWatcher(live, store, (event) => usage.announce(event));
    async function* history(query: UsageQuery): AsyncGenerator<UsageRow[]> {
      await usage.flush();
      yield* database.usage(query);
    }
    this.teamCosts = new TeamCosts(
      history,
      () => nodeDatabase.isAway,
      () => live.map.now,
    );
    this.rebalancer = new Rebalancer(store, history, (charge) => this.watcher.corrected(charge));
    this.observer = together(this.watcher, this.rebalancer);
    const credits = new Credits(live.ledgers, database.spends, store);
    this.reconciler = new Reconciler(
      credits,
      live.ledgers,
      store,
      () => this.isReady,
      ({ customer, limit, recorded }, amount) =>
        log.warn(
          { customer, limit, recorded, amount },
          "corrected the store's count of spent credits",
        ),
    );
    this.sender = new WebhookSender(
      database.events,
      () => live.map.now,
      ({ webhook, event }, cause) => {
        this.deliveries[cause ? 'failed' : 'taken']++;
        if (cause)
          this.faults.note(webhook, () =>
            log.warn({ webhook, event: event.id, cause }, 'a webhook did not take an event'),
          );
      },
    );
  }

  usePolicy({ webhooks }: Config): void {
    this.watcher.webhooks = this.sender.webhooks = webhooks;
  }

  async close(): Promise<void> {
    this.isClosed = true;
    clearInterval(this.timer);
    await Promise.all([this.sender.close(), this.reconciler.close(), ...this.jobs.values()]);
    await this.rebalancer
      .run(true)
      .then(() => this.watcher.catchUp())
      .catch(() => {});
    this.faults.close();
  }

  private get isReady(): boolean {
    return this.live.isWhole && !this.nodeDatabase.isAway;
  }

  private tick(): void {
    this.ticksBehind = this.nodeDatabase.usage.isBehind ? this.ticksBehind + 1 : 0;
    if (this.ticksBehind >= TICKS_UNTIL_LATE) this.run('pause', () => this.reconciler.pause());
    this.run('overage', () => this.rebalancer.run());
    this.run('thresholds', () => this.watcher.catchUp());
    if (!this.isReady) return;
    this.sender.sendDue();
    this.run('plans', () => storeDuePlans(this.live, this.sender.webhooks, () => this.isClosed));
  }

  /** Starts a job unless it is running. Outages are logged where they are found, and the next tick tries again. */
  private run(name: string, job: () => Promise<unknown>): void {
    if (this.jobs.has(name)) return;
    this.jobs.set(
      name,
      job()
        .catch(() => {})
        .finally(() => this.jobs.delete(name)),
    );
  }
}
