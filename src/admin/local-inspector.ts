import type { Config } from '../config/config.ts';
import type { Store } from '../core/store.ts';
import type { Logger } from '../observe/log.ts';
import { Metrics } from '../observe/metrics.ts';
import { TopKeys, type TopLists } from '../observe/top-keys.ts';
import { unknownLimit } from './api-error.ts';
import type { Balances } from './dashboard/api-types.ts';
import type { Inspector, NodeReport } from './inspector.ts';
import { KeyAdmin } from './key-admin.ts';
import { familiesOf } from './metric-families.ts';
import { type LimitOutline, outlineOf } from './outline.ts';
import type { KeyRequest, TopQuery } from './requests.ts';

/** Watches the front and the store of one process, and answers for them. */
export class LocalInspector implements Inspector {
  readonly metrics = new Metrics();
  readonly topKeys = new TopKeys();
  private readonly stopWatching: () => void;
  private limits!: LimitOutline[];
  private keyAdmin!: KeyAdmin;

  constructor(
    policy: Config,
    private readonly store: Store,
    private readonly log: Logger,
  ) {
    this.stopWatching = this.metrics.watch(store);
    this.usePolicy(policy);
  }

  usePolicy(policy: Config): void {
    const { rules, routes = [] } = policy;
    this.limits = rules.map(outlineOf);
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

  keys(request: KeyRequest): Promise<Balances> {
    return this.keyAdmin.serve(request);
  }

  close(): void {
    this.topKeys.close();
    this.stopWatching();
  }
}
