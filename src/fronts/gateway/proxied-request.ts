import type { Decision } from '../../core/decision.ts';
import type { Observer } from '../../core/observer.ts';
import type { AdmittedRequest, BodyReading, Responder } from '../../gate/responder.ts';
import type { Address } from '../../http/address.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import { grpcAnswer, grpcErrorOf, grpcTrailers, shortenDeadline } from '../../http/grpc.ts';
import { type Meter, meterFor } from '../../metering/answer/meter.ts';
import { MeteredAnswer, meteredHeaders } from '../../metering/answer/metered-answer.ts';
import { SecondTry } from '../../metering/answer/second-try.ts';
import type { DecoderPool } from '../../metering/body/decoder-pool.ts';
import { BodyReader } from '../../metering/body/reader.ts';
import type { BodyNeeds } from '../../policy/body-fields.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import type { Destination } from '../../policy/routes.ts';
import type { Budgets } from '../../transport/budgets.ts';
import type { Incoming } from '../../transport/incoming.ts';
import { NO_BYTES } from '../../transport/request-body.ts';
import { type AnswerListener, UpstreamCall } from '../../transport/upstream/call.ts';
import type { Pools } from '../../transport/upstream/pools.ts';
import { requestHeaders, withoutKeys } from './proxy-headers.ts';
import { Relay, type Relays, refundUnsent } from './relay.ts';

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
  /** Set for a gRPC call, whose deadline runs while it waits here. */
  private readonly arrivedAt: number;

  constructor(
    readonly incoming: Incoming,
    private readonly gateway: GatewayParts,
  ) {
    this.arrivedAt = incoming.request.isGrpc ? performance.now() : 0;
  }

  get gone(): boolean {
    return this.incoming.gone;
  }

  get status(): number {
    return this.incoming.status;
  }

  send(answer: HttpAnswer, decision?: Decision): void {
    const { incoming } = this;
    if (!incoming.request.isGrpc) {
      incoming.send(answer);
      return;
    }
    const error = grpcErrorOf(answer, decision);
    if (incoming.hasBegun) incoming.write(NO_BYTES, true, grpcTrailers(error));
    else incoming.send(grpcAnswer(error));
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
    const meter = meterFor(exchange.admission, exchange.evaluation.request);
    const fail = (error: unknown): void => {
      meter?.end(false);
      exchange.fail(error);
    };
    try {
      const rewriting = meter?.call?.mustAskForUsage ? this.reader?.askForUsage() : undefined;
      if (rewriting === undefined) this.forward(exchange, meter, undefined);
      else rewriting.then((length) => this.forward(exchange, meter, length)).catch(fail);
    } catch (error) {
      fail(error);
    }
  }

  /** `newLength` is that of a body which has been rewritten to ask for its usage. */
  private forward(
    exchange: AdmittedRequest,
    meter: Meter | undefined,
    newLength: number | undefined,
  ): void {
    const { incoming, gateway } = this;
    if (incoming.isOver) {
      refundUnsent(incoming, exchange);
      meter?.end(false);
      exchange.finishWork();
      return;
    }
    const { upstream } = exchange.evaluation.destination as Destination;
    const relay = new Relay(incoming, exchange, upstream.idleTimeoutMs, gateway.relays);
    incoming.source = relay;
    if (meter) meter.onSpent = ({ limit }) => relay.cutForBudget(limit);
    this.call(exchange.evaluation, relay, meter, newLength);
    exchange.registerWork(relay);
  }

  private call(
    evaluation: Evaluation,
    relay: Relay,
    meter: Meter | undefined,
    newLength: number | undefined,
  ): void {
    const { incoming, gateway, reader } = this;
    const { upstream, target } = evaluation.destination as Destination;
    const { method, authority, opensTunnel = false, isGrpc = false } = incoming.request;
    const isRewritten = newLength !== undefined;
    const outgoing = {
      method,
      target: upstream.addsCredential ? withoutKeys(target, evaluation.policy.apiKeyIn) : target,
      host: upstream.host ?? ((upstream.preserveHost && authority) || undefined),
      headers: requestHeaders(
        incoming,
        evaluation,
        meter && meteredHeaders(incoming.fields, meter, isRewritten),
      ),
      framing: newLength ?? incoming.fields.framing,
      body: reader?.output ?? incoming.body,
      isWebSocket: opensTunnel,
      isGrpc,
      isSeated:
        relay.exchange.admission.seats?.some(({ request }) => !request.limit.shadow) ?? false,
    };
    if (isGrpc) shortenDeadline(outgoing.headers, performance.now() - this.arrivedAt);
    relay.metered = meter && new MeteredAnswer(meter, isRewritten, relay);
    let listener: AnswerListener = relay.metered ?? relay;
    if (isRewritten)
      listener = new SecondTry(listener, (isRefused) => {
        const triesAgain = (reader as BodyReader).dropRewrite(isRefused && !incoming.isOver);
        if (triesAgain) this.call(evaluation, relay, meter, undefined);
        return triesAgain;
      });
    relay.call = new UpstreamCall(
      outgoing,
      upstream,
      gateway.pools.get(upstream),
      listener,
      gateway.observer,
    );
    relay.call.send();
  }
}
