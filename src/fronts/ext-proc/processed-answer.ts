import { GATEWAY_TIMEOUT, SWITCHING_PROTOCOLS } from '../../admission/seat.ts';
import type { Limit } from '../../core/limit.ts';
import { settleByHead, settleByTrailers } from '../../gate/answer-settling.ts';
import type { OpenStream, OpenStreams } from '../../gate/open-streams.ts';
import { budgetSpentAnswer, budgetSpentMessage } from '../../gate/own-answers.ts';
import type { AdmittedRequest, Work } from '../../gate/responder.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import { withCors } from '../../http/cors.ts';
import type { Fields, ResponseHead } from '../../http/fields.ts';
import { grpcExpiryOf } from '../../http/grpc.ts';
import { responseHeaders } from '../../http/response-headers.ts';
import type { Meter } from '../../metering/answer/meter.ts';
import { type AnswerSink, MeteredAnswer } from '../../metering/answer/metered-answer.ts';
import { NO_BYTES } from '../../transport/request-body.ts';
import type { Dialogue } from './dialogue.ts';
import { changesFrom } from './messages.ts';
import { type Changes, NONE, SEND, STREAMED } from './protocol.ts';

/** How long a stream that is being cut waits for a piece to put its error in, and then for that to go out. */
const LAST_EVENT_MS = 200;

/** The upstream phase behind Envoy. It sees only as much of the answer as something depends on. */
export class ProcessedAnswer implements AnswerSink, Work, OpenStream {
  readonly isBackedUp = false;
  private metered: MeteredAnswer | undefined = undefined;
  private head: ResponseHead | undefined = undefined;
  /** What the caller is to get in place of the pieces that have come. */
  private shown: Buffer[] = [];
  private isFinished = false;
  /** Set once it is being cut short. */
  private cutting: NodeJS.Timeout | undefined = undefined;
  /** When the deadline that its caller gave a gRPC call passes. */
  private readonly expiresAt: number;

  constructor(
    private readonly dialogue: Dialogue,
    readonly exchange: AdmittedRequest,
    private readonly streams: OpenStreams,
    /** Whether anything must be done at the request's end. */
    private readonly needsEnd: boolean,
  ) {
    const { isGrpc, rawHeaders } = exchange.evaluation.request.sent;
    this.expiresAt = isGrpc
      ? grpcExpiryOf(rawHeaders, performance.now())
      : Number.POSITIVE_INFINITY;
  }

  private get isExpired(): boolean {
    return performance.now() >= this.expiresAt;
  }

  meterWith(meter: Meter, hidesUsage: boolean): void {
    this.metered = new MeteredAnswer(meter, hidesUsage, this);
    meter.onSpent = ({ limit }) => this.cutForBudget(limit);
  }

  receiveHead(sent: ResponseHead, isLast: boolean, requestMode: object): void {
    const { exchange, dialogue } = this;
    settleByHead(exchange, sent, this.isExpired);
    // Envoy's own timeout looks like the upstream's error, but that call may well have been billed.
    if (sent.status === GATEWAY_TIMEOUT) this.dropMeter();
    (this.metered ?? this).onHead(sent);
    if (isLast) this.metered?.onBody(NO_BYTES, true, undefined);
    const { fields } = this.head as ResponseHead;
    const changes = changesFrom(
      sent.fields,
      withCors(responseHeaders(fields, exchange.quota), exchange.cors),
      this.metered?.isEdited === true,
    );
    const isOpenEnded = !isLast && fields.framing === 'chunked';
    if (isOpenEnded) this.streams.add(this);
    const goesOn = !isLast && !this.isFinished && (this.needsEnd || isOpenEnded);
    const responseBody =
      goesOn && this.metered && sent.status !== SWITCHING_PROTOCOLS ? STREAMED : NONE;
    // Envoy keeps the stream open for as long as it may have trailers to send, and so shows when the answer ends.
    dialogue.reply(
      'response',
      changes,
      goesOn ? { ...requestMode, responseBody, responseTrailers: SEND } : undefined,
    );
    if (!goesOn) dialogue.close();
  }

  receiveBody(piece: Buffer, isLast: boolean): void {
    const { metered } = this;
    if (this.cutting)
      this.dialogue.reply('response', { body: Buffer.concat(this.shown.splice(0)) });
    else if (metered === undefined) this.onBody(piece, isLast);
    else metered.onBody(piece, isLast, undefined);
    if (!isLast && !this.cutting) this.replyToBody();
  }

  receiveTrailers(trailers: Fields): void {
    settleByTrailers(this.exchange, trailers, this.isExpired);
    (this.metered ?? this).onBody(NO_BYTES, true, trailers);
  }

  onHead(head: ResponseHead): void {
    this.head = head;
  }

  onBody(piece: Buffer, isLast: boolean): boolean {
    if (this.metered?.isEdited) this.shown.push(piece);
    if (!isLast || this.dialogue.owed.at(-1) === 'responseHeaders') return true;
    this.replyToBody();
    this.dialogue.close();
    return true;
  }

  onFailure(): void {
    this.cut(faultAnswer('BAD_GATEWAY'));
  }

  resume(): void {}

  /** Envoy has ended the stream, because the answer is over or the caller has left. */
  abandon(): void {
    this.metered?.meter.leave();
    this.finish();
  }

  cut(answer: HttpAnswer): void {
    this.exchange.send(answer);
  }

  private replyToBody(): void {
    const changes: Changes | undefined = this.metered?.isEdited
      ? { body: Buffer.concat(this.shown.splice(0)) }
      : undefined;
    this.dialogue.reply('response', changes);
  }

  private cutForBudget(limit: Limit): void {
    const event = this.head && this.metered?.errorEvent(budgetSpentMessage(limit));
    const cut = (): void => this.cut(budgetSpentAnswer(this.exchange.evaluation, limit));
    // Envoy takes new bytes only in place of a piece that it has sent.
    if (event) this.shown.push(event);
    if (event) this.cutting = setTimeout(cut, LAST_EVENT_MS);
    else cut();
  }

  private dropMeter(): void {
    this.metered?.close();
    this.metered = undefined;
  }

  private finish(): void {
    if (this.isFinished) return;
    this.isFinished = true;
    clearTimeout(this.cutting);
    if (this.head?.fields.framing === 'chunked') this.streams.delete(this);
    this.metered?.close();
    this.exchange.finishWork();
  }
}
