import { amongHttpStatuses } from '../../core/grpc-status.ts';
import type { Limit } from '../../core/limit.ts';
import { settleByHead, settleByTrailers } from '../../gate/answer-settling.ts';
import type { OpenStream, OpenStreams } from '../../gate/open-streams.ts';
import { budgetSpentAnswer, budgetSpentMessage } from '../../gate/own-answers.ts';
import type { AdmittedRequest, Work } from '../../gate/responder.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import { withCors } from '../../http/cors.ts';
import type { Fields, ResponseHead } from '../../http/fields.ts';
import { nearestGrpcStatus } from '../../http/grpc.ts';
import { quotaHeaders } from '../../http/quota-headers.ts';
import { responseHeaders } from '../../http/response-headers.ts';
import type { AnswerSink, MeteredAnswer } from '../../metering/answer/metered-answer.ts';
import type { Incoming, ResponseSource } from '../../transport/incoming.ts';
import { CALL_TIMEOUT } from '../../transport/upstream/attempt.ts';
import type { UpstreamCall } from '../../transport/upstream/call.ts';

// How long a call is read for its cost after its caller has left. The longer time is for a call
// whose cost cannot be estimated.
const LINGER_MS = 2000;
const LONGEST_LINGER_MS = 600_000;
/** How long a slot is kept for a cancelled call, whose server may work on and can no longer say when it is done. */
const UNSEEN_WORK_MS = 5000;
const MOST_SPARED = 256;

/** The relays of one gateway that may last long. */
export class Relays {
  /** Those whose callers have left. */
  readonly orphans = new Set<Relay>();
  /** Those orphans that go on outside the budgets, to keep their slots. */
  readonly spared = new Set<Relay>();

  constructor(readonly streams: OpenStreams) {}
}

/**
 * The upstream phase of a gateway's exchange. It relays the answer at the pace of the slower side,
 * and decides how long the call goes on if the caller leaves.
 */
export class Relay implements AnswerSink, ResponseSource, Work, OpenStream {
  call = undefined as unknown as UpstreamCall;
  metered: MeteredAnswer | undefined = undefined;
  private head: ResponseHead | undefined = undefined;
  private isFinished = false;
  private linger: NodeJS.Timeout | undefined = undefined;
  /** Set while the call outlives its caller. */
  private leaveBudgets: (() => void) | undefined = undefined;

  constructor(
    private readonly incoming: Incoming,
    readonly exchange: AdmittedRequest,
    readonly stallMs: number,
    private readonly relays: Relays,
  ) {}

  get isBackedUp(): boolean {
    return this.incoming.isBackedUp;
  }

  get readAheadBytes(): number {
    return this.call.readAheadBytes;
  }

  get givesPieces(): boolean {
    return this.metered === undefined;
  }

  onHead(head: ResponseHead): void {
    const { incoming } = this;
    const { status, reason, fields } = head;
    const { quota, cors } = this.exchange;
    this.head = head;
    settleByHead(this.exchange, head, this.call.isExpired);
    if (incoming.isOver) {
      this.stopUnlessCostIsAwaited();
      return;
    }
    const headers = withCors(responseHeaders(fields, quota), cors);
    const length = lengthOf(head);
    if (length === undefined) this.relays.streams.add(this);
    incoming.begin(status, reason, headers, length);
    if (status === 101 && incoming.body) this.call.sendFrames(incoming.body);
  }

  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean {
    // Until some of the body comes, a failure can still be a 502. But a stream's first event may be far off.
    if (piece.length === 0 && !isLast && lengthOf(this.head as ResponseHead) !== undefined)
      return true;
    if (trailers) settleByTrailers(this.exchange, trailers, this.call.isExpired);
    if (isLast) this.finish();
    return this.incoming.write(piece, isLast, trailers && responseHeaders(trailers, []));
  }

  onFailure({ code = '' }: NodeJS.ErrnoException): void {
    const { exchange, incoming } = this;
    const { evaluation, admission, quota } = exchange;
    // Any caller can name gRPC's type, and so have a new connection made to a server that lacks HTTP/2.
    const staysCharged = this.call.mayBeSeen || (code === 'NO_HTTP2' && incoming.request.isGrpc);
    const headers = staysCharged
      ? quota
      : quotaHeaders(admission.cancel(), evaluation.policy.headers);
    const fault = /TIMED?OUT/.test(code) ? 'GATEWAY_TIMEOUT' : 'BAD_GATEWAY';
    const answer = faultAnswer(fault, headers, evaluation.request.id);
    if (code !== CALL_TIMEOUT) this.settleByFault(answer.status);
    this.call.cancel();
    this.finish();
    exchange.send(answer);
  }

  resume(): void {
    this.call.resume();
  }

  abandon(): void {
    const { call, exchange } = this;
    if (!call.mayBeSeen) {
      refundUnsent(this.incoming, exchange);
      this.stop();
      return;
    }
    // Most servers work on when a caller leaves, so a slot is kept until the answer begins.
    if (!this.needsSlot || !call.canOutliveCaller) this.stopUnlessCostIsAwaited();
    if (this.isFinished) return;
    this.relays.orphans.add(this);
    this.leaveBudgets = this.incoming.outliveCaller(() => this.evict());
    call.abandon();
    call.resume();
  }

  /** Cancels the call, and settles it by what has been read. */
  stop(): void {
    this.call.cancel();
    if (this.call.mayBeSeen) this.metered?.meter.leave();
    this.finish();
  }

  cut(answer: HttpAnswer): void {
    this.stop();
    this.exchange.send(answer);
  }

  /** Ends a call that a budget has no more room for, and tells its caller why. */
  cutForBudget(limit: Limit): void {
    const { exchange, incoming } = this;
    const event = incoming.hasBegun && this.metered?.errorEvent(budgetSpentMessage(limit));
    this.stop();
    if (event) incoming.write(event, true);
    else exchange.send(budgetSpentAnswer(exchange.evaluation, limit));
  }

  private get needsSlot(): boolean {
    return this.head === undefined && this.exchange.admission.holdsSlots;
  }

  private settleByFault(status: number): void {
    const { incoming } = this;
    const { admission } = this.exchange;
    if (!incoming.hasBegun && !incoming.isOver) admission.settle(() => undefined, status);
    else if (this.head === undefined) admission.tellSeats(() => undefined, status);
    if (incoming.request.isGrpc && !incoming.isOver)
      admission.settleCosts(() => undefined, amongHttpStatuses(nearestGrpcStatus(status)));
  }

  /** Cancelling a call frees its slot, so a caller could pass `max` by filling a budget itself. */
  private evict(): void {
    const { call, needsSlot, relays } = this;
    if (needsSlot && !call.body?.heldBytes && relays.spared.size < MOST_SPARED)
      relays.spared.add(this);
    else if (!relays.spared.has(this)) this.stop();
  }

  private stopUnlessCostIsAwaited(): void {
    const { head, metered, call } = this;
    const awaitsCost = metered
      ? !metered.meter.hasAll
      : // A cost in the head can be outranked only by a trailer, and those need chunks.
        this.exchange.admission.unsettled.length > 0 &&
        (head === undefined || head.fields.framing === 'chunked');
    if (!awaitsCost || call.body?.isComplete === false || head?.status === 101) this.giveUp();
    else
      this.linger ??= setTimeout(
        () => this.giveUp(),
        metered?.meter.needsEnd ? LONGEST_LINGER_MS : LINGER_MS,
      );
  }

  /** Cancels the call at once, but frees its slot only if the work can be taken to have stopped. */
  private giveUp(): void {
    const { call } = this;
    if (!this.needsSlot || call.stopsWhenCancelled) {
      this.stop();
      return;
    }
    call.cancel();
    this.linger = setTimeout(() => this.stop(), Math.min(UNSEEN_WORK_MS, call.timeoutMs));
  }

  private finish(): void {
    if (this.isFinished) return;
    this.isFinished = true;
    if (this.head && lengthOf(this.head) === undefined) this.relays.streams.delete(this);
    this.metered?.close();
    if (this.incoming.isOver) {
      clearTimeout(this.linger);
      this.relays.orphans.delete(this);
      this.relays.spared.delete(this);
      this.leaveBudgets?.();
    }
    this.exchange.finishWork();
  }
}

/** For a caller who left before its request went upstream. Resetting a stream costs a caller nothing, so that stays charged, but is not billed. */
export function refundUnsent({ version }: Incoming, { admission }: AdmittedRequest): void {
  if (version === '2') admission.cutShort();
  else admission.cancel();
}

function lengthOf({ status, fields: { framing } }: ResponseHead): number | undefined {
  return typeof framing === 'number' && status !== 204 && status !== 101 ? framing : undefined;
}
