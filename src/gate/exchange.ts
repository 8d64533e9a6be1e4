// This folder is the life of one HTTP request, which is the same behind every front:
//
//   head → body → wait → upstream → end
//
// The head and the body are each evaluated by the policy, and charged by the admitter.

import type { Admission } from '../admission/admission.ts';
import type { Admitter } from '../admission/admitter.ts';
import { longestWaitFor } from '../admission/seat.ts';
import type { FaultCode } from '../core/observer.ts';
import { sleep } from '../core/sleep.ts';
import type { Span } from '../core/tracing.ts';
import type { HttpAnswer } from '../http/answers.ts';
import { corsHeaders, withCors } from '../http/cors.ts';
import type { HeaderList } from '../http/fields.ts';
import { quotaHeaders } from '../http/quota-headers.ts';
import type { BodyFields } from '../policy/body-fields.ts';
import { admitOptionsOf, type Evaluation, evaluateWithBody } from '../policy/evaluation.ts';
import type { Policy } from '../policy/policy.ts';
import type { SentRequest } from '../policy/request.ts';
import { balancesAnswer } from './balances-answer.ts';
import { finalRecordOf, recordOf, verdictOf } from './decision-record.ts';
import { ownAnswer } from './own-answers.ts';
import type { AdmittedRequest, BodyReading, Responder, Work } from './responder.ts';

type Phase = 'head' | 'body' | 'wait' | 'upstream' | 'end';

/**
 * Owns a request from its head to the end of its work, and all that it holds meanwhile. The phases
 * follow one another at once, unless a token, the store, the body or a queue must be waited for.
 */
export class Exchange implements AdmittedRequest {
  // These two are set from the end of the head phase.
  evaluation = undefined as unknown as Evaluation;
  admission = undefined as unknown as Admission;
  quota: HeaderList = [];
  cors: HeaderList | undefined = undefined;
  private phase: Phase = 'head';
  /** Until the request is answered, dropped or done with by its upstream. */
  private isWorking = true;
  private isCharging = false;
  /** The response is watched only if something must be done at its end, as that costs time. */
  private response: 'unwatched' | 'open' | 'over' = 'unwatched';
  private body: BodyReading | undefined = undefined;
  private work: Work | undefined = undefined;
  private stopWaiting: (() => void) | undefined = undefined;
  /** Set for the decision log, by `performance.now()`. */
  private decidedAt: number | undefined = undefined;
  private span: Span | undefined = undefined;
  /** How long it has waited in the queues of its limits. */
  private delayedMs = 0;

  constructor(
    private readonly admitter: Admitter,
    private readonly responder: Responder,
  ) {}

  start(policy: Policy, sent: SentRequest): void {
    try {
      this.span = this.admitter.observer.tracer?.startSpan(sent);
      this.after(policy.evaluate(sent, this.admitter.observer), this.chargeHead);
    } catch (error) {
      // What an application's handler throws is its framework's to catch.
      if (this.phase === 'upstream' || this.phase === 'end') throw error;
      this.fail(error);
    }
  }

  registerWork(work: Work): void {
    this.watchResponse();
    this.work = work;
    if (this.response === 'over' && this.isWorking) work.abandon();
  }

  finishWork(): void {
    this.isWorking = false;
    this.endIfDone();
  }

  send(answer: HttpAnswer): void {
    const { cors } = this;
    const sent = cors ? { ...answer, headers: withCors(answer.headers, cors) } : answer;
    this.responder.send(sent, this.admission.decision);
  }

  fail(error: unknown): void {
    this.admitter.observer.failed?.(error);
    this.responder.fail(error);
    if (this.work === undefined) this.finishWork();
  }

  // The head phase.

  private chargeHead(evaluation: Evaluation): void {
    this.evaluation = evaluation;
    evaluation.request.span = this.span;
    this.responder.attributeTo?.(evaluation.request.address);
    this.after(this.admitter.admit(evaluation.charges, admitOptionsOf(evaluation)), this.leaveHead);
  }

  private leaveHead(admission: Admission): void | Promise<void> {
    this.admission = admission;
    if (!admission.allowed || this.evaluation.bodyNeeds === undefined) return this.waitThenAct();
    this.phase = 'body';
    this.body = this.responder.readBody?.(this.evaluation) as BodyReading;
    this.watchResponse();
    return this.body.run(
      (body, isFinal) => this.chargeBody(body, isFinal),
      () => this.finishWork(),
    );
  }

  // The body phase. A long form is read on while it goes upstream, and may then be charged again.

  private async chargeBody(body: BodyFields | FaultCode, isFinal: boolean): Promise<boolean> {
    if (this.phase === 'end') return false;
    const { admission } = this;
    this.evaluation = evaluateWithBody(this.evaluation, body, isFinal);
    this.isCharging = true;
    try {
      await this.admitter.revise(
        admission,
        this.evaluation.charges,
        admitOptionsOf(this.evaluation),
      );
    } finally {
      this.isCharging = false;
    }
    await this.waitThenAct();
    this.endIfDone();
    return admission.allowed && this.phase === 'upstream';
  }

  // The wait phase.

  private waitThenAct(): void | Promise<void> {
    const { admission } = this;
    const { decisionLog } = this.evaluation.policy;
    if (decisionLog === 'all' || (decisionLog === 'refused' && !admission.allowed))
      this.decidedAt ??= performance.now();
    const isRecorded = this.decidedAt || this.span?.isSampled;
    if (admission.holdsSlots || admission.queuePlace || this.evaluation.seats || isRecorded)
      this.watchResponse();
    if (admission.queuePlace === undefined || this.response === 'over') return this.seatThenAct();
    if (this.phase !== 'upstream') this.phase = 'wait';
    this.responder.willWait?.(admission.delayMs + longestWaitFor(this.evaluation.seats));
    return this.waitInQueue().then(() => this.seatThenAct());
  }

  private async waitInQueue(): Promise<void> {
    const { admission } = this;
    const stop = new AbortController();
    this.stopWaiting = admission.onDisplaced = () => stop.abort();
    const began = performance.now();
    await sleep(admission.delayMs, stop.signal).catch(() => {});
    this.delayedMs += performance.now() - began;
    admission.leaveQueue();
    await this.noticeHangUp();
  }

  /** A seat comes last, so that only a request which its limits admit takes one from another. */
  private seatThenAct(): void | Promise<void> {
    const { admission, admitter } = this;
    const { seats, policy } = this.evaluation;
    if (seats === undefined || admission.isUnderway || !admission.allowed) return this.act();
    const turn =
      this.response === 'over'
        ? undefined
        : admitter.seat(admission, seats, policy.maxWaiting, false);
    if (turn === undefined) return this.actOnSeat();
    if (this.phase !== 'wait') this.responder.willWait?.(longestWaitFor(seats));
    this.phase = 'wait';
    this.stopWaiting = () => this.phase === 'wait' && admission.releaseSeats();
    return turn.then(() => this.noticeHangUp()).then(() => this.actOnSeat());
  }

  private actOnSeat(): void | Promise<void> {
    const { admission, admitter } = this;
    if (this.response === 'over' && admission.allowed) admitter.withdraw(admission);
    else if (this.evaluation.bodyNeeds === undefined) admitter.report(admission);
    return this.act();
  }

  private async noticeHangUp(): Promise<void> {
    if (this.phase === 'wait' && (await this.responder.isStillThere?.()) === false)
      this.onResponseOver();
  }

  /** Answers the request, or hands it to the upstream phase. */
  private act(): void | Promise<void> {
    const { evaluation, admission, responder } = this;
    const { policy, request, tally } = evaluation;
    if (!admission.allowed) this.countRefusal();
    this.quota = quotaHeaders(admission.decision, policy.headers);
    this.cors = policy.cors && corsHeaders(policy.cors, request);
    const answer = ownAnswer(evaluation, admission, this.quota);
    // A refusal by what came late in a body cuts the request short, and so ends its work.
    if (this.phase === 'upstream' || this.phase === 'end') return answer && this.send(answer);
    if (this.response === 'over' || (admission.decision && responder.gone)) {
      responder.drop?.();
      return this.finishWork();
    }
    if (answer) return this.finishWith(answer);
    if (evaluation.isQuotaQuery)
      return balancesAnswer(evaluation, this.admitter, this.quota).then((it) =>
        this.finishWith(it),
      );
    if (tally) admission.countIn(tally);
    this.phase = 'upstream';
    admission.isUnderway = true;
    return responder.proceed(this);
  }

  private finishWith(answer: HttpAnswer): void {
    this.send(answer);
    this.finishWork();
  }

  private countRefusal(): void {
    const { evaluation, admission } = this;
    evaluation.tally?.count(0, 1);
    this.admitter.observer.refused?.(admission.charges[0]?.key ?? '', () =>
      recordOf(evaluation, admission, Date.now()),
    );
  }

  // The end.

  private watchResponse(): void {
    if (this.response !== 'unwatched') return;
    this.response = 'open';
    if (this.responder.gone) this.onResponseOver();
    else this.responder.onEnd(() => this.onResponseOver());
  }

  private onResponseOver(): void {
    if (this.response === 'over') return;
    this.response = 'over';
    this.body?.interrupt();
    this.stopWaiting?.();
    if (this.isWorking) this.work?.abandon();
    this.endIfDone();
  }

  private endIfDone(): void {
    if (this.isWorking || this.isCharging || this.response === 'open') return;
    if (this.phase !== 'end') this.end();
  }

  /** Runs exactly once, when both the work and the response are over. */
  private end(): void {
    const { evaluation, admission, admitter, decidedAt } = this;
    this.phase = 'end';
    this.body?.close();
    if (this.span?.isSampled) this.endSpan(this.span);
    // It has none if the policy or the store failed.
    if (admission === undefined) return;
    admission.release();
    admitter.report(admission);
    admission.end();
    if (decidedAt === undefined) return;
    admitter.observer.recorded?.(
      finalRecordOf(evaluation, admission, decidedAt, this.responder.status),
    );
  }

  private endSpan(span: Span): void {
    const { evaluation, admission } = this;
    if (admission !== undefined) span.decided(verdictOf(evaluation, admission, this.delayedMs));
    span.end(this.responder.incoming);
  }

  /** Goes on from an answer, at once if it is not a promise. */
  private after<Value>(
    answer: Value | Promise<Value>,
    next: (this: Exchange, value: Value) => void | Promise<void>,
  ): void {
    const done =
      answer instanceof Promise
        ? answer.then((value) => next.call(this, value))
        : next.call(this, answer);
    done?.catch((error) => this.fail(error));
  }
}
