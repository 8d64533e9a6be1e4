import type { Config } from '../config/config.ts';
import type { Store } from '../core/store.ts';
import type { LiveDirectory } from '../customers/live-directory.ts';
import type { Logger } from '../observe/log.ts';
import { Metrics } from '../observe/metrics.ts';
import { type TopKey, TopKeys, type TopLists } from '../observe/top-keys.ts';
import { unknownLimit } from './api-error.ts';
import type { ApiAnswer, ApiCall, Context, NodeRecords } from './customers/call.ts';
import { operate } from './customers/operations.ts';
import type { Balances } from './dashboard/api-types.ts';
import type { Inspector, NodeReport } from './inspector.ts';
import { KeyAdmin } from './key-admin.ts';
import { familiesOf } from './metric-families.ts';
import { type LimitOutline, outlineOf } from './outline.ts';
import type { KeyRequest, TopQuery } from './requests.ts';

const KEYS_TOLD_TO_FLEET = 50;

/** Watches the front and the store of one process, and answers for them. */
export class LocalInspector implements Inspector {
  readonly metrics = new Metrics();
  readonly topKeys = new TopKeys();
  private readonly stopWatching: () => void;
  private limits!: LimitOutline[];
  private keyAdmin!: KeyAdmin;
  private context!: Context;

  constructor(
    policy: Config,
    private readonly store: Store,
    private readonly records: NodeRecords,
    private readonly log: Logger,
  ) {
    if (records.reports && store.shared) records.reports.top = () => this.topOfEachLimit();
    this.stopWatching = this.metrics.watch(store);
    this.usePolicy(policy);
  }

  usePolicy(policy: Config): void {
    const { rules, routes = [] } = policy;
    this.limits = rules.map(outlineOf);
    const { live, history, reports } = this.records;
    const { listed } = policy.directory as LiveDirectory;
    this.context = {
      policy,
      listed,
      store: this.store,
      log: this.log,
      live,
      history,
      reports,
    } as Context;
    this.keyAdmin = new KeyAdmin(policy, this.store, this.log);
    this.topKeys.useLimits(rules.map(({ limit }) => limit.name));
    this.metrics.useUpstreams(
      routes.flatMap(({ upstream }) => upstream.urls.map(({ origin }) => origin)),
    );
    this.metrics.useLimits(
      rules.map(({ limit, by }) => ({ limit, global: by.every(({ kind }) => kind === 'global') })),
    );
  }

  async report(): Promise<NodeReport> {
    const metrics = await familiesOf(this.metrics.registry);
    const store = this.store.shared ? 'redis' : 'memory';
    return { workers: 1, store, limits: this.limits, metrics };
  }

  async top({ limit, count }: TopQuery): Promise<TopLists> {
    if (limit !== undefined && !this.limits.some(({ name }) => name === limit))
      throw unknownLimit();
    return this.topKeys.lists(limit, count);
  }

  async topElsewhere({ limit }: TopQuery): Promise<TopLists> {
    const { reports } = this.context;
    const others = this.store.shared
      ? (await reports.readProcesses()).all.filter(({ node }) => node !== reports.node)
      : [];
    const listOf = (list: keyof TopLists): TopKey[] =>
      others
        .flatMap(({ top }) => top?.[list] ?? [])
        .filter((each) => (limit ?? each.limit) === each.limit);
    return { refused: listOf('refused'), heaviest: listOf('heaviest') };
  }

  customers(call: ApiCall): Promise<ApiAnswer> {
    return operate(this.context, call);
  }

  keys(request: KeyRequest): Promise<Balances> {
    return this.keyAdmin.serve(request);
  }

  close(): void {
    this.topKeys.close();
    this.stopWatching();
  }

  private topOfEachLimit(): TopLists {
    const lists = this.limits.map(({ name }) => this.topKeys.lists(name, KEYS_TOLD_TO_FLEET));
    return {
      refused: lists.flatMap(({ refused }) => refused),
      heaviest: lists.flatMap(({ heaviest }) => heaviest),
    };
  }
}
