import type { IncomingMessage } from 'node:http';
import type { Config } from '../config/config.ts';
import { type Observer, together } from '../core/observer.ts';
import type { Store } from '../core/store.ts';
import { isInFleet } from '../core/store-roles.ts';
import type { ListedCustomers } from '../customers/listed-customers.ts';
import type { LiveCustomers } from '../customers/live-customers.ts';
import type { LiveDirectory } from '../customers/live-directory.ts';
import type { FleetReports } from '../observe/fleet-reports.ts';
import type { Logger } from '../observe/log.ts';
import { type DatabaseState, publishDatabase } from '../observe/metrics/database-metrics.ts';
import { familiesOf } from '../observe/metrics/families.ts';
import { Metrics } from '../observe/metrics.ts';
import { SeenPlans } from '../observe/seen-plans.ts';
import { TopKeys, type TopLists } from '../observe/top-keys.ts';
import type { AdminNode } from './admin-port.ts';
import type { Context, OpenDatabase, Requester } from './api/call.ts';
import { dispatch, type RouteMatch } from './api/dispatch.ts';
import type { TopQuery } from './api/inputs.ts';
import { unknownLimit } from './api-error.ts';
import { callersReport, recentCallersOf } from './keys/recent-callers.ts';
import type { NodeReport } from './node-report.ts';
import { type LimitOutline, outlineOf } from './outline.ts';
import { joinedLists } from './rankings.ts';
import type { Reply } from './reply.ts';

/** What one process knows of customers and of its fleet. */
export interface NodeRecords {
  readonly live: LiveCustomers;
  readonly database: (OpenDatabase & DatabaseState) | undefined;
  readonly billing: { readonly deliveries: Record<'taken' | 'failed', number> } | undefined;
  readonly reports: FleetReports | undefined;
  readonly folder: string | undefined;
}

/** Watches the front and the store of one process, and answers for them. */
export class NodeInspector implements AdminNode {
  readonly metrics = new Metrics();
  private readonly topKeys = new TopKeys();
  private readonly seenPlans = new SeenPlans();
  readonly observer: Observer = together(this.metrics, this.topKeys, this.seenPlans);
  private readonly stopWatching: () => void;
  private context!: Context;
  private limits!: LimitOutline[];

  constructor(
    policy: Config,
    private readonly store: Store,
    private readonly records: NodeRecords,
    private readonly log: Logger,
  ) {
    if (records.reports && isInFleet(store))
      records.reports.top = () => callersReport(this.topKeys, this.seenPlans);
    publishDatabase(
      this.metrics.registry,
      records.live,
      records.database,
      records.billing?.deliveries,
    );
    this.stopWatching = this.metrics.watch(store);
    this.usePolicy(policy);
  }

  usePolicy(policy: Config): void {
    const { rules, queues, routes = [] } = policy;
    const all = [...rules, ...queues];
    this.limits = all.map(outlineOf);
    const { live, database, reports, folder } = this.records;
    const { listed } = policy.directory as LiveDirectory;
    this.context = {
      policy,
      listed: listed as ListedCustomers,
      store: this.store,
      log: this.log,
      live,
      database,
      reports: reports as FleetReports,
      folder,
      recentCallers: () =>
        recentCallersOf(this.store, this.context.reports, this.topKeys, this.seenPlans),
    };
    this.seenPlans.useRules(policy.tokens?.planClaim === undefined ? [] : rules);
    this.topKeys.useLimits(all.map(({ limit }) => limit));
    this.metrics.useUpstreams(
      routes.flatMap(({ upstream }) => upstream.urls.map(({ origin }) => origin)),
    );
    this.metrics.useLimits(
      all.map(({ limit, by }) => ({
        limit,
        global: !limit.fairQueue && by.every(({ kind }) => kind === 'global'),
      })),
    );
  }

  async isReady(): Promise<boolean> {
    return this.records.live.isWhole;
  }

  async report(): Promise<NodeReport> {
    const metrics = await familiesOf(this.metrics.registry);
    const store = isInFleet(this.store) ? 'redis' : 'memory';
    const reloadError = this.records.reports?.reloadError ?? null;
    const queues = this.metrics.queueStates();
    const database = this.records.database?.kind ?? 'none';
    return { workers: 1, store, database, reloadError, limits: this.limits, queues, metrics };
  }

  async top({ limit, count }: TopQuery): Promise<TopLists> {
    if (limit !== undefined && !this.limits.some(({ name }) => name === limit))
      throw unknownLimit();
    return this.topKeys.lists(limit, count);
  }

  async topElsewhere({ limit }: TopQuery): Promise<TopLists> {
    const { reports } = this.context;
    const others = isInFleet(this.store)
      ? (await reports.readProcesses()).all.filter(({ node }) => node !== reports.node)
      : [];
    return joinedLists(
      others.map(({ top }) => top),
      limit,
    );
  }

  handle(match: RouteMatch, message: IncomingMessage, caller: Requester): Promise<Reply> {
    return dispatch(match, message, caller, (call) => match.route.handle?.(this.context, call));
  }

  close(): void {
    this.topKeys.close();
    this.stopWatching();
  }
}
