import type { LookupFunction } from 'node:net';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import { Gate, type Passage } from '../../http/gate.ts';
import type { Policy } from '../../policy/policy.ts';
import type { Destination } from '../../policy/routes.ts';
import { ConnectionLimit } from '../../transport/connection-limit.ts';
import type { Exchange } from '../../transport/http1/exchange.ts';
import { UpstreamCall } from '../../transport/upstream/call.ts';
import { Pools } from '../../transport/upstream/pools.ts';
import { BodyReader } from './body-reader.ts';
import { requestLines, withoutKeys } from './proxy-headers.ts';
import { Relay } from './relay.ts';

interface Options {
  readonly limit?: ConnectionLimit;
  readonly lookup?: LookupFunction;
}

/** A reverse proxy that forwards what its policy admits. */
export class Gateway {
  private readonly gate: Gate<Exchange>;
  private readonly pools: Pools;

  constructor(
    private policy: Policy,
    store: Store,
    private readonly observer: Observer,
    { limit = new ConnectionLimit(observer), lookup }: Options = {},
  ) {
    const bodies = new BodyReader();
    this.gate = new Gate(store, observer, (exchange, { bodyRules = [], policy }) =>
      bodies.read(
        exchange,
        bodyRules.flatMap(({ bodyFields }) => bodyFields),
        policy.maxBody,
      ),
    );
    this.pools = new Pools({ observer, limit, lookup });
    this.usePolicy(policy);
  }

  /** Requests that have already arrived finish under the old policy. */
  usePolicy(policy: Policy): void {
    this.policy = policy;
    this.pools.use(policy.routes?.map(({ upstream }) => upstream) ?? []);
  }

  close(): void {
    this.pools.use([]);
  }

  handle(exchange: Exchange): void {
    try {
      this.gate.pass(this.policy, exchange.request, exchange, (passage) => {
        if (exchange.body && passage.admission.delayMs > 0) this.forwardLate(exchange, passage);
        else this.forward(exchange, passage);
      });
    } catch (error) {
      this.gate.fail(exchange, error);
    }
  }

  private forwardLate(exchange: Exchange, passage: Passage): void {
    exchange.line
      .isStillThere()
      .then((isThere) => isThere && this.forward(exchange, passage))
      .catch((error) => this.gate.fail(exchange, error));
  }

  private forward(exchange: Exchange, passage: Passage): void {
    if (exchange.gone) return;
    const { head, body, isWebSocket } = exchange;
    const { request, policy } = passage.evaluation;
    const destination = passage.evaluation.destination as Destination;
    const { upstream, target } = destination;
    const outgoing = {
      method: head.method,
      target: upstream.addsCredential ? withoutKeys(target, policy.apiKeyIn) : target,
      host: upstream.host ?? ((upstream.preserveHost && request.sent.authority) || undefined),
      lines: requestLines(exchange, passage.evaluation),
      framing: head.fields.framing,
      body,
      isWebSocket,
    };
    const relay = new Relay(exchange, passage, upstream.idleTimeoutMs);
    exchange.source = relay;
    relay.call = new UpstreamCall(
      outgoing,
      upstream,
      this.pools.get(upstream),
      relay,
      this.observer,
    );
    relay.call.send();
  }
}
