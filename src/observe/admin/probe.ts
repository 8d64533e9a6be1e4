import type { Store } from '../../core/store.ts';
import type { FrontListener } from '../../http/listener.ts';
import type { Policy } from '../../policy/policy.ts';
import type { Balances } from '../dashboard/api-types.ts';
import type { Logger } from '../log.ts';
import { Metrics } from '../metrics.ts';
import { TopKeys, type TopLists } from '../top-keys.ts';
import { unknownLimit } from './api-error.ts';
import type { Inspector, Report } from './inspector.ts';
import { KeyDesk } from './key-desk.ts';
import { familiesOf } from './metric-families.ts';
import { type LimitOutline, outlineOf } from './outline.ts';
import type { KeyRequest, TopQuery } from './requests.ts';

/** Watches the front and the store of one process, and answers for them. */
export class Probe implements Inspector {
  readonly metrics = new Metrics();
  private readonly topKeys = new TopKeys();
  private readonly store: Store;
  private readonly log: Logger;
  private readonly stopWatching: () => void;
  private limits!: LimitOutline[];
  private desk!: KeyDesk;

  constructor(policy: Policy, store: Store, log: Logger) {
    this.store = store;
    this.log = log;
    this.stopWatching = this.metrics.watch(store);
    this.usePolicy(policy);
  }

  usePolicy(policy: Policy): void {
    const { rules } = policy;
    this.limits = rules.map(outlineOf);
    this.desk = new KeyDesk(policy, this.store, this.log);
    this.topKeys.useLimits(rules.map(({ limit }) => limit.name));
    this.metrics.useLimits(
      rules.map(({ limit, by }) => ({ limit, global: by.every(({ kind }) => kind === 'global') })),
    );
  }

  /** The store for the front: through it, settled and refunded costs reach the top lists. */
  tappedStore(): Store {
    const { store, topKeys } = this;
    return {
      shared: store.shared,
      consume: store.consume.bind(store),
      peek: store.peek.bind(store),
      hold: store.hold.bind(store),
      reset: store.reset.bind(store),
      close: store.close.bind(store),
      adjust(charges, chargedAt) {
        topKeys.adjusted(charges);
        return store.adjust(charges, chargedAt);
      },
    };
  }

  /** The listener for the front, which tells `other` too. */
  listenerWith(other: FrontListener): FrontListener {
    const { topKeys } = this;
    const metrics: FrontListener = this.metrics;
    const both = (tell: (listener: FrontListener) => void): void => {
      tell(other);
      tell(metrics);
    };
    return {
      decided(decision, charges) {
        other.decided(decision, charges);
        metrics.decided(decision, charges);
        topKeys.decided(decision, charges);
      },
      upstreamAnswered(upstream, status, elapsedMs) {
        other.upstreamAnswered(upstream, status, elapsedMs);
        metrics.upstreamAnswered(upstream, status, elapsedMs);
      },
      rejected: (code) => both((each) => each.rejected(code)),
      ignoredForwardedFor: (peer) => both((each) => each.ignoredForwardedFor(peer)),
      upstreamFailed: (upstream, error) => both((each) => each.upstreamFailed(upstream, error)),
      unreadableCost: (limit) => both((each) => each.unreadableCost(limit)),
      badToken: (fault) => both((each) => each.badToken(fault)),
      keysUnavailable: (error) => both((each) => each.keysUnavailable(error)),
      failed: (error) => both((each) => each.failed(error)),
    };
  }

  async report(): Promise<Report> {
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
    return this.desk.serve(request);
  }

  close(): void {
    this.topKeys.close();
    this.stopWatching();
  }
}
