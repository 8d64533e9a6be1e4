import type { Config } from '../config/config.ts';
import { type Observer, together } from '../core/observer.ts';
import type { Store } from '../core/store.ts';
import { isInFleet } from '../core/store-roles.ts';
import type { LiveDirectory } from '../customers/live-directory.ts';
import type { Logger } from '../observe/log.ts';
import { familiesOf } from '../observe/metrics/families.ts';
import { Metrics } from '../observe/metrics.ts';
import { SeenPlans } from '../observe/seen-plans.ts';
import { TopKeys, type TopLists } from '../observe/top-keys.ts';
import { unknownLimit } from './api-error.ts';
import type { ApiAnswer, ApiCall, Context, NodeRecords } from './customers/call.ts';
import { operate } from './customers/operations.ts';
import type { Balances } from './dashboard/api-types.ts';
import type { Inspector, NodeReport } from './inspector.ts';
import { serveKey } from './key-admin.ts';
import { type LimitOutline, outlineOf } from './outline.ts';
import { joinedLists } from './rankings.ts';
import type { KeyRequest, TopQuery } from './requests.ts';
import { callersReport, sightingsOf } from './sightings.ts';

/** Watches the front and the store of one process, and answers for them. */
export class LocalInspector implements Inspector {
  readonly metrics = new Metrics();
  private readonly topKeys = new TopKeys();
  private readonly seenPlans = new SeenPlans();
  readonly observer: Observer = together(this.metrics, this.topKeys, this.seenPlans);
  private readonly stopWatching: () => void;
  private limits!: LimitOutline[];
  private context!: Context;

  constructor(
    policy: Config,
    private readonly store: Store,
    private readonly records: NodeRecords,
    private readonly log: Logger,
  ) {
    if (records.reports && isInFleet(store))
      records.reports.top = () => callersReport(this.topKeys, this.seenPlans);
    this.stopWatching = this.metrics.watch(store);
    this.usePolicy(policy);
  }

  usePolicy(policy: Config): void {
    const { rules, queues, routes = [] } = policy;
    const all = [...rules, ...queues];
    this.limits = all.map(outlineOf);
    const { live, database, reports } = this.records;
    const { listed } = policy.directory as LiveDirectory;
    this.context = {
      policy,
      listed,
      store: this.store,
      log: this.log,
      live,
      database,
      reports,
    } as Context;
    this.seenPlans.useRules(policy.tokens?.planClaim === undefined ? [] : rules);
    this.topKeys.useLimits(all.map(({ limit }) => limit.name));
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

  async report(): Promise<NodeReport> {
    const metrics = await familiesOf(this.metrics.registry);
    const store = isInFleet(this.store) ? 'redis' : 'memory';
    const reloadError = this.records.reports?.reloadError ?? null;
    const queues = this.metrics.queueStates();
    return { workers: 1, store, reloadError, limits: this.limits, queues, metrics };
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

  customers(call: ApiCall): Promise<ApiAnswer> {
    return operate(this.context, call);
  }

  async keys(request: KeyRequest): Promise<Balances> {
    const { context, topKeys, seenPlans } = this;
    return serveKey(context, await sightingsOf(context, topKeys, seenPlans), request);
  }

  close(): void {
    this.topKeys.close();
    this.stopWatching();
  }
}
