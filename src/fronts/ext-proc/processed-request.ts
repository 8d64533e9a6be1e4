import type { Decision } from '../../core/decision.ts';
import type { FaultCode, Observer } from '../../core/observer.ts';
import type { Served } from '../../core/tracing.ts';
import type { OpenStreams } from '../../gate/open-streams.ts';
import type { AdmittedRequest, BodyReading, Responder } from '../../gate/responder.ts';
import { type Address, clientKeyOf } from '../../http/address.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import type { Fields } from '../../http/fields.ts';
import { grpcErrorOf } from '../../http/grpc.ts';
import { type Meter, meterFor } from '../../metering/answer/meter.ts';
import { meteredHeaders } from '../../metering/answer/metered-answer.ts';
import type { DecoderPool } from '../../metering/body/decoder-pool.ts';
import { type BodyNeeds, NO_BODY } from '../../policy/body-fields.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import type { SentRequest } from '../../policy/request.ts';
import type { Budgets } from '../../transport/budgets.ts';
import { CallOpening } from '../../transport/grpc/call-opening.ts';
import type { GrpcCall } from '../../transport/grpc/server.ts';
import { fieldsOf } from '../../transport/http2/fields.ts';
import { NO_BYTES } from '../../transport/request-body.ts';
import { Dialogue, type DialogueListener } from './dialogue.ts';
import {
  callerChanges,
  isNearHeaderLimit,
  pseudoHeader,
  sentRequestOf,
  withMetering,
} from './messages.ts';
import { ProcessedAnswer } from './processed-answer.ts';
import {
  type BodyMessage,
  BUFFERED,
  type Changes,
  encodeImmediate,
  type HeadersMessage,
  LAST_PLAIN_MODE,
  type Mode,
  type Part,
  type ProcessingRequest,
  rawHeadersOf,
  SEND,
  SKIP,
  STREAMED,
} from './protocol.ts';
import { SentBody } from './sent-body.ts';

/** Time for the store and for the body, beside a wait in a queue. */
const SPARE_MS = 2000;

/** What the requests of one processor share. */
export interface ProcessorParts {
  readonly observer: Observer;
  readonly budgets: Budgets;
  readonly decoders: DecoderPool;
  readonly streams: OpenStreams;
  readonly maxMessageBytes: number;
  /** Starts the exchange. */
  begin(request: ProcessedRequest, sent: SentRequest): void;
}

/** Envoy's side of one exchange. */
export class ProcessedRequest implements Responder, DialogueListener, Served {
  readonly version = '';
  readonly dialogue: Dialogue;
  status = 0;
  gone = false;
  private sent: SentRequest | undefined = undefined;
  private fields = undefined as unknown as Fields;
  private body: SentBody | undefined = undefined;
  /** What Envoy was asked for of the request. Each later mode must repeat it. */
  private mode: Mode = {};
  /** Set for a gRPC call whose body a limit would have read. */
  private opening: CallOpening | undefined = undefined;
  private answer: ProcessedAnswer | undefined = undefined;
  private listener: (() => void) | undefined = undefined;

  constructor(
    call: GrpcCall,
    private readonly parts: ProcessorParts,
  ) {
    this.dialogue = new Dialogue(call, parts.budgets, parts.maxMessageBytes, this);
  }

  get incoming(): Served {
    return this;
  }

  /** The body, if Envoy holds the request for it. The headers have then had their reply. */
  private get heldBody(): SentBody | undefined {
    return this.body?.mode === BUFFERED ? this.body : undefined;
  }

  // What Envoy sends.

  onPart(part: Part, message: ProcessingRequest, isOwn: boolean): void {
    if ((part === 'requestHeaders') !== (this.sent === undefined))
      this.refuseSetup('it must send the headers of each request first, and once');
    else if (part === 'requestHeaders') this.begin(message);
    else if (part === 'requestBody') this.receiveBody(message.requestBody as BodyMessage, isOwn);
    else if (part === 'requestTrailers') this.receiveBody({ body: NO_BYTES, isLast: true }, true);
    else if (part === 'responseHeaders')
      this.receiveHead(message.responseHeaders as HeadersMessage);
    else if (this.answer === undefined) this.dialogue.reply('response');
    else if (part === 'responseBody')
      this.answer.receiveBody(
        bytesOf(message.responseBody as BodyMessage, isOwn),
        (message.responseBody as BodyMessage).isLast,
      );
    else
      this.answer.receiveTrailers(
        fieldsOf(rawHeadersOf(message.responseTrailers as HeadersMessage), true),
      );
  }

  onLost(fault: FaultCode): void {
    this.parts.observer.rejected?.(fault);
    this.send(faultAnswer(fault));
  }

  onClosed(): void {
    this.gone = this.status === 0;
    this.listener?.();
  }

  private begin(message: ProcessingRequest): void {
    const { isObserving, setup, requestHeaders } = message;
    const raw = this.headOf(requestHeaders as HeadersMessage);
    const isPlain =
      !isObserving &&
      !setup?.sendsBodyEarly &&
      Math.max(setup?.requestBody ?? 0, setup?.responseBody ?? 0) <= LAST_PLAIN_MODE;
    this.fields = fieldsOf(raw, (requestHeaders as HeadersMessage).isLast);
    this.sent = sentRequestOf(message, raw, this.fields);
    if (!isPlain)
      this.refuseSetup(
        'it must wait for each reply: leave its body modes and observability_mode unset',
      );
    else if (this.sent === undefined)
      this.refuseSetup('it must name the caller: add source.address to request_attributes');
    else this.parts.begin(this, this.sent);
  }

  private receiveBody(message: BodyMessage, isOwn: boolean): void {
    const { body } = this;
    if (this.opening?.accepts(bytesOf(message, true)) === false) this.onLost('BAD_BODY');
    if (body?.isComplete === false) body.add(bytesOf(message, isOwn), message.isLast);
    else this.dialogue.reply('request');
  }

  private receiveHead(message: HeadersMessage): void {
    const raw = this.headOf(message);
    const status = Number(pseudoHeader(raw, ':status'));
    // Envoy's own errors, such as a 413, also come before the request is decided.
    if (this.answer === undefined && status < 400 && this.heldBody) {
      this.refuseSetup('it passed a request on without sending its body: set allow_mode_override');
      return;
    }
    this.status = status;
    if (this.answer) {
      this.answer.receiveHead(
        { status, reason: '', fields: fieldsOf(raw, message.isLast) },
        message.isLast,
        this.mode,
      );
      return;
    }
    this.dialogue.reply('response');
    this.gone = true;
    this.dialogue.close();
  }

  /** Envoy does not tell a processor that it has refused its headers, so the risk is logged beforehand. */
  private headOf(message: HeadersMessage): string[] {
    const raw = rawHeadersOf(message);
    if (isNearHeaderLimit(raw))
      this.parts.observer.misconfigured?.(
        "a request or response is near Envoy's default limit of 100 headers or 60 KiB, and gets a 500 if Weirgate's headers take it past that: raise Envoy's limits on headers",
      );
    return raw;
  }

  /** A 500 fails the request even where Envoy lets requests through when its processor fails. */
  private refuseSetup(advice: string): void {
    this.parts.observer.misconfigured?.(
      `Envoy's ext_proc filter is not set up for Weirgate, as ${advice}`,
    );
    this.send(faultAnswer('INTERNAL_ERROR'));
  }

  // What the exchange asks.

  send(answer: HttpAnswer, decision?: Decision): void {
    const error = this.sent?.isGrpc ? grpcErrorOf(answer, decision) : undefined;
    const { headers, body } = error ? { headers: error.metadata, body: error.message } : answer;
    this.status ||= answer.status;
    this.dialogue.send(encodeImmediate(answer.status, headers, body, error?.code));
    this.dialogue.close();
  }

  fail(error: unknown): void {
    if (this.answer || this.sent === undefined) this.parts.observer.failed?.(error);
    this.send(faultAnswer('INTERNAL_ERROR'));
  }

  onEnd(listener: () => void): void {
    if (this.dialogue.isClosed) listener();
    else this.listener = listener;
  }

  attributeTo(client: Address): void {
    this.dialogue.client = clientKeyOf(client);
  }

  willWait(mostMs: number): void {
    this.dialogue.askForTime(mostMs + SPARE_MS);
  }

  readBody({ bodyNeeds, policy, request }: Evaluation): BodyReading {
    if (request.sent.isGrpc) {
      this.opening = new CallOpening();
      this.mode = { requestBody: STREAMED };
      return CALL_BODY;
    }
    const { budgets, decoders } = this.parts;
    const options = {
      needs: bodyNeeds as BodyNeeds,
      maxBytes: policy.maxBody,
      client: request.client,
      budgets,
      decoders,
    };
    this.body = new SentBody(this.fields, options, this.dialogue, () =>
      this.onLost('TOO_MANY_WAITING'),
    );
    // A body may be empty, and be ended by its trailers.
    this.mode = { requestBody: this.body.mode, requestTrailers: SEND };
    const mayFit =
      this.fields.framing === 'chunked' || Number(this.fields.framing) <= policy.maxBody;
    if (this.heldBody && mayFit)
      this.dialogue.reply('request', callerChanges(request, this.fields), {
        ...this.mode,
        responseHeaders: SEND,
      });
    return this.body;
  }

  proceed(exchange: AdmittedRequest): void | Promise<void> {
    const { admission, evaluation, quota, cors } = exchange;
    const meter = meterFor(admission, evaluation.request);
    const needsEnd = this.listener !== undefined || admission.isOpen;
    const answer = new ProcessedAnswer(this.dialogue, exchange, this.parts.streams, needsEnd);
    const needsAnswer =
      needsEnd ||
      quota.length > 0 ||
      cors !== undefined ||
      evaluation.request.identity !== undefined;
    this.answer = answer;
    if (meter) answer.meterWith(meter, false);
    exchange.registerWork(answer);
    const changes = this.heldBody ? {} : callerChanges(evaluation.request, this.fields);
    if (meter)
      return this.askForUsage(meter, answer, changes).then((all) => this.letThrough(all, true));
    return this.letThrough(changes, needsAnswer);
  }

  /** Gives the changes that make an answer show its cost. */
  private async askForUsage(
    meter: Meter,
    answer: ProcessedAnswer,
    changes: Changes,
  ): Promise<Changes> {
    const { fields, body } = this;
    const length = meter.call?.mustAskForUsage ? await body?.reader.askForUsage() : undefined;
    const metering = withMetering(
      changes,
      fields,
      meteredHeaders(fields, meter, length !== undefined),
    );
    if (length === undefined || body === undefined) return metering;
    answer.meterWith(meter, true);
    const set = [
      ...(metering.set ?? []),
      ...(fields.framing === 'chunked' ? [] : ['content-length', `${length}`]),
    ];
    return { ...metering, set, body: Buffer.concat(body.reader.output.pieces) };
  }

  private letThrough(changes: Changes, needsAnswer: boolean): void {
    const { dialogue, heldBody } = this;
    dialogue.reply(
      'request',
      changes,
      heldBody ? undefined : { ...this.mode, responseHeaders: needsAnswer ? SEND : SKIP },
    );
    heldBody?.discard();
    if (!needsAnswer) dialogue.close();
  }
}

/** A gRPC call's messages are no body that a limit could read, and their stream may have no end. */
const CALL_BODY: BodyReading = {
  run: async (listener) => void (await listener(NO_BODY, true)),
  interrupt() {},
  close() {},
};

const bytesOf = ({ body }: BodyMessage, isOwn: boolean): Buffer =>
  isOwn && body.length > 0 ? body : Buffer.from(body);
