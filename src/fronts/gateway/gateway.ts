// The gateway is the front that proxies. It adapts an incoming request to an exchange, and sends
// those that are admitted to their upstream.

import type { LookupFunction } from 'node:net';
import { Admitter } from '../../admission/admitter.ts';
import { Bans } from '../../admission/bans.ts';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import { Exchange } from '../../gate/exchange.ts';
import { OpenStreams } from '../../gate/open-streams.ts';
import { DecoderPool } from '../../metering/body/decoder-pool.ts';
import type { Policy } from '../../policy/policy.ts';
import { type Budgets, createBudgets } from '../../transport/budgets.ts';
import type { Incoming } from '../../transport/incoming.ts';
import { Pools } from '../../transport/upstream/pools.ts';
import { type GatewayParts, ProxiedRequest } from './proxied-request.ts';
import { Relays } from './relay.ts';

interface Options {
  /** Those of the server that it is the handler of. */
  readonly budgets?: Budgets;
  readonly lookup?: LookupFunction;
}

/** A reverse proxy that forwards what its policy admits. */
export class Gateway {
  private readonly admitter: Admitter;
  private readonly parts: GatewayParts;

  constructor(
    private policy: Policy,
    store: Store,
    observer: Observer,
    { budgets = createBudgets(observer), lookup }: Options = {},
  ) {
    this.admitter = new Admitter(store, observer, Bans.of(store));
    const pools = new Pools({ observer, limit: budgets.connections, lookup });
    const relays = new Relays(new OpenStreams(() => this.policy.directory));
    this.parts = { observer, budgets, pools, decoders: new DecoderPool(), relays };
    this.usePolicy(policy);
  }

  /** Requests that have already arrived finish under the old policy. */
  usePolicy(policy: Policy): void {
    this.policy = policy;
    const upstreams = policy.routes?.map(({ upstream }) => upstream) ?? [];
    this.parts.pools.use(upstreams);
    this.admitter.pools.use(
      policy.queues.map(({ limit }) => limit),
      upstreams.map(({ name }) => name),
    );
  }

  close(): void {
    this.parts.relays.streams.close();
    for (const relay of this.parts.relays.orphans) relay.stop();
    this.parts.pools.use([]);
  }

  handle(incoming: Incoming): void {
    const responder = new ProxiedRequest(incoming, this.parts);
    new Exchange(this.admitter, responder).start(this.policy, incoming.request);
  }
}
