import type { LookupFunction } from 'node:net';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import { Gate, type Passage } from '../../gate/gate.ts';
import { BodyReader } from '../../metering/body/reader.ts';
import { askingForUsage } from '../../metering/llm/ask-for-usage.ts';
import { lacksUsage } from '../../metering/llm/requests.ts';
import { SettlingRelay } from '../../metering/metered-answer.ts';
import { countsTokens, ResponseMeter, readsResponse } from '../../metering/response-meter.ts';
import type { Policy } from '../../policy/policy.ts';
import type { Destination } from '../../policy/routes.ts';
import { ConnectionLimit } from '../../transport/connection-limit.ts';
import type { Exchange } from '../../transport/http1/server-request.ts';
import { UpstreamCall } from '../../transport/upstream/call.ts';
import { Pools } from '../../transport/upstream/pools.ts';
import { meteredHeaders, requestLines, withoutKeys } from './proxy-headers.ts';
import { Relay } from './relay.ts';

interface Options {
  readonly limit?: ConnectionLimit;
  readonly lookup?: LookupFunction;
}

/** A reverse proxy that forwards what its policy admits. */
export class Gateway {
  private readonly gate: Gate<Exchange>;
  private readonly pools: Pools;
  private readonly lingering = new Set<SettlingRelay>();

  constructor(
    private policy: Policy,
    store: Store,
    private readonly observer: Observer,
    { limit = new ConnectionLimit(observer), lookup }: Options = {},
  ) {
    const bodies = new BodyReader();
    this.gate = new Gate(store, observer, (exchange, { bodyNeeds, policy }) =>
      bodies.read(exchange, bodyNeeds, policy.maxBody),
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
    for (const relay of this.lingering) relay.stop();
    this.pools.use([]);
  }

  handle(exchange: Exchange): void {
    try {
      this.gate.pass(this.policy, exchange.request, exchange, (passage) => {
        const { admission, evaluation } = passage;
        const mustAsk =
          admission.isOpen &&
          admission.unsettled.some(countsTokens) &&
          lacksUsage(evaluation.request);
        if (exchange.body && (mustAsk || admission.delayMs > 0)) {
          this.forwardLater(exchange, passage, mustAsk).catch((error) =>
            this.gate.fail(exchange, error),
          );
        } else {
          this.forward(exchange, passage);
        }
      });
    } catch (error) {
      this.gate.fail(exchange, error);
    }
  }

  private async forwardLater(
    exchange: Exchange,
    passage: Passage,
    mustAsk: boolean,
  ): Promise<void> {
    if (passage.admission.delayMs > 0 && !(await exchange.line.isStillThere())) return;
    const asking = mustAsk
      ? await askingForUsage(exchange, passage.evaluation.request.body)
      : undefined;
    this.forward(exchange, passage, asking);
  }

  /** `asking` takes the place of the caller's body. */
  private forward(exchange: Exchange, passage: Passage, asking?: Buffer): void {
    if (exchange.gone) return;
    const { head, isWebSocket } = exchange;
    const { evaluation, admission } = passage;
    const { request, policy } = evaluation;
    const { upstream, target } = evaluation.destination as Destination;
    const { unsettled } = admission;
    const meter = unsettled.some(readsResponse)
      ? new ResponseMeter(admission, request, this.observer)
      : undefined;
    if (asking) exchange.body?.replaceWith(asking);
    const outgoing = {
      method: head.method,
      target: upstream.addsCredential ? withoutKeys(target, policy.apiKeyIn) : target,
      host: upstream.host ?? ((upstream.preserveHost && request.sent.authority) || undefined),
      lines: requestLines(
        exchange,
        evaluation,
        meter && meteredHeaders(head.fields, asking !== undefined),
      ),
      framing: asking?.length ?? head.fields.framing,
      body: exchange.body,
      isWebSocket,
    };
    const { lingering } = this;
    const relay =
      unsettled.length > 0
        ? new SettlingRelay(exchange, passage, upstream.idleTimeoutMs, {
            meter,
            hidesUsage: asking !== undefined,
            lingering,
          })
        : new Relay(exchange, passage, upstream.idleTimeoutMs);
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
