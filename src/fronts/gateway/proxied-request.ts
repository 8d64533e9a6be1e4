import type { Observer } from '../../core/observer.ts';
import type { AdmittedRequest, BodyReading, Responder } from '../../gate/responder.ts';
import type { Address } from '../../http/address.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import type { DecoderPool } from '../../metering/body/decoder-pool.ts';
import { BodyReader } from '../../metering/body/reader.ts';
import { MeteredAnswer, meteredHeaders } from '../../metering/metered-answer.ts';
import { meterFor, type ResponseMeter } from '../../metering/response-meter.ts';
import type { BodyNeeds } from '../../policy/body-fields.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import type { Destination } from '../../policy/routes.ts';
import type { Budgets } from '../../transport/budgets.ts';
import type { Incoming } from '../../transport/incoming.ts';
import { UpstreamCall } from '../../transport/upstream/call.ts';
import type { Pools } from '../../transport/upstream/pools.ts';
import { requestHeaders, withoutKeys } from './proxy-headers.ts';
import { Relay, type Relays } from './relay.ts';

/** What the requests of one gateway share. */
export interface GatewayParts {
  readonly observer: Observer;
  readonly budgets: Budgets;
  readonly pools: Pools;
  readonly decoders: DecoderPool;
  readonly relays: Relays;
}

/** The gateway's side of one exchange. */
export class ProxiedRequest implements Responder {
  private reader: BodyReader | undefined = undefined;

  constructor(
    private readonly incoming: Incoming,
    private readonly gateway: GatewayParts,
  ) {}

  get gone(): boolean {
    return this.incoming.gone;
  }

  get status(): number {
    return this.incoming.status;
  }

  send(answer: HttpAnswer): void {
    this.incoming.send(answer);
  }

  fail(): void {
    this.send(faultAnswer('INTERNAL_ERROR'));
  }

  onEnd(listener: () => void): void {
    this.incoming.onEnd(listener);
  }

  attributeTo(client: Address): void {
    this.incoming.attributeTo(client);
  }

  isStillThere(): Promise<boolean> | undefined {
    return this.incoming.body && this.incoming.isStillThere();
  }

  readBody({ bodyNeeds, policy, request }: Evaluation): BodyReading {
    const { budgets, decoders } = this.gateway;
    const [needs, maxBytes, { client }] = [bodyNeeds as BodyNeeds, policy.maxBody, request];
    this.reader = new BodyReader(this.incoming, { needs, maxBytes, client, budgets, decoders });
    return this.reader;
  }

  proceed(exchange: AdmittedRequest): void {
    const { admission, evaluation } = exchange;
    try {
      const meter = admission.isOpen
        ? meterFor(admission, evaluation.request, this.gateway.observer)
        : undefined;
      const rewriting = meter?.mustAskForUsage ? this.reader?.askForUsage() : undefined;
      if (rewriting === undefined) this.forward(exchange, meter, undefined);
      else
        rewriting
          .then((length) => this.forward(exchange, meter, length))
          .catch((error) => exchange.fail(error));
    } catch (error) {
      exchange.fail(error);
    }
  }

  /** `newLength` is that of a body which has been rewritten to ask for its usage. */
  private forward(
    exchange: AdmittedRequest,
    meter: ResponseMeter | undefined,
    newLength: number | undefined,
  ): void {
    const { incoming, gateway } = this;
    if (incoming.isOver) {
      exchange.admission.cancel();
      exchange.finishWork();
      return;
    }
    const { evaluation } = exchange;
    const { upstream, target } = evaluation.destination as Destination;
    const { method, authority, opensTunnel = false } = incoming.request;
    const isRewritten = newLength !== undefined;
    const outgoing = {
      method,
      target: upstream.addsCredential ? withoutKeys(target, evaluation.policy.apiKeyIn) : target,
      host: upstream.host ?? ((upstream.preserveHost && authority) || undefined),
      headers: requestHeaders(
        incoming,
        evaluation,
        meter && meteredHeaders(incoming.fields, isRewritten),
      ),
      framing: newLength ?? incoming.fields.framing,
      body: this.reader?.output ?? incoming.body,
      isWebSocket: opensTunnel,
    };
    const relay = new Relay(incoming, exchange, upstream.idleTimeoutMs, gateway.relays);
    relay.metered = meter && new MeteredAnswer(meter, isRewritten, relay);
    const pool = gateway.pools.get(upstream);
    relay.call = new UpstreamCall(
      outgoing,
      upstream,
      pool,
      relay.metered ?? relay,
      gateway.observer,
    );
    incoming.source = relay;
    relay.call.send();
    exchange.registerWork(relay);
  }
}
