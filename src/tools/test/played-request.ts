import type { Decision } from '../../core/decision.ts';
import { fromWire } from '../../core/text.ts';
import { settleByHead } from '../../gate/answer-settling.ts';
import { budgetSpentAnswer } from '../../gate/own-answers.ts';
import type { AdmittedRequest, BodyReading, Responder } from '../../gate/responder.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import { withCors } from '../../http/cors.ts';
import { fieldValue } from '../../http/fields.ts';
import { responseHeaders } from '../../http/response-headers.ts';
import { type Meter, meterFor } from '../../metering/answer/meter.ts';
import { framingOf } from '../../metering/answer/reader.ts';
import type { BodyNeeds } from '../../policy/body-fields.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import type { Policy } from '../../policy/policy.ts';
import { fieldsOfWhole, readWholeBody } from '../explain/described-request.ts';
import type { Answer, Step } from './case.ts';
import type { VirtualTime } from './virtual-time.ts';

/** A test's side of one exchange. It is both the caller and the upstream. */
export class PlayedRequest implements Responder {
  readonly gone = false;
  private readonly sentAt: number;
  private admittedAt: number | undefined = undefined;
  private result: Answer | undefined = undefined;
  private failure: unknown = new Error('a request was never answered');
  private readonly endListeners: (() => void)[] = [];

  constructor(
    private readonly step: Step,
    private readonly sentAtMs: number,
    private readonly policy: Policy,
    private readonly time: VirtualTime,
  ) {
    this.sentAt = time.clock.now();
  }

  get status(): number {
    return this.result?.status ?? 0;
  }

  /** Throws if its exchange failed, which no case may take for an answer. */
  answer(): Answer {
    if (this.result === undefined) throw this.failure;
    return this.result;
  }

  send({ status, headers, body }: HttpAnswer, decision?: Pick<Decision, 'limitedBy'>): void {
    this.finish({ status, headers, body: fromWire(body), limit: decision?.limitedBy });
  }

  fail(error: unknown): void {
    this.failure = error;
    this.end();
  }

  onEnd(listener: () => void): void {
    this.endListeners.push(listener);
  }

  readBody({ request, bodyNeeds }: Evaluation): BodyReading {
    const { policy, step, time } = this;
    return {
      async run(listener) {
        const reading = readWholeBody(policy, request.sent, step.body, bodyNeeds as BodyNeeds);
        await listener(await time.standStillFor(reading), true);
      },
      interrupt() {},
      close() {},
    };
  }

  proceed(exchange: AdmittedRequest): void {
    const { clock } = this.time;
    this.admittedAt = clock.now();
    const meter = meterFor(exchange.admission, exchange.evaluation.request);
    if (meter)
      meter.onSpent = ({ limit }) => {
        meter.leave();
        meter.end(false);
        this.send(budgetSpentAnswer(exchange.evaluation, limit), { limitedBy: limit.name });
        exchange.finishWork();
      };
    const { takesMs } = this.step.upstream;
    const timeoutMs = exchange.evaluation.destination?.upstream.timeoutMs ?? takesMs;
    if (takesMs > timeoutMs)
      clock.after(timeoutMs, () => this.result ?? this.timeOut(exchange, meter));
    else clock.after(takesMs, () => this.result ?? this.relay(exchange, meter));
  }

  /** As in the gateway, the request stays charged unless `refundOn` has the 504. */
  private timeOut(exchange: AdmittedRequest, meter: Meter | undefined): void {
    const answer = faultAnswer('GATEWAY_TIMEOUT', exchange.quota, exchange.evaluation.request.id);
    exchange.admission.settle(() => undefined, answer.status);
    meter?.end(false);
    exchange.finishWork();
    exchange.send(answer);
  }

  /** The upstream's whole answer comes at once. */
  private relay(exchange: AdmittedRequest, meter: Meter | undefined): void {
    const { status, headers, body } = this.step.upstream;
    const fields = fieldsOfWhole(headers, body);
    meter?.begin(status, framingOf(fieldValue(fields, 'content-type')));
    settleByHead(exchange, { status, reason: '', fields });
    meter?.push(body);
    meter?.end(true);
    const relayed = withCors(responseHeaders(fields, exchange.quota), exchange.cors);
    this.finish({ status, headers: relayed, body: body.toString(), limit: undefined });
    exchange.finishWork();
  }

  private finish(answer: Pick<Answer, 'status' | 'headers' | 'body' | 'limit'>): void {
    const { admittedAt, sentAt, sentAtMs, time } = this;
    const waitMs = Math.round((admittedAt ?? time.clock.now()) - sentAt);
    this.result = { ...answer, sentAtMs, waitMs, isAdmitted: admittedAt !== undefined };
    this.end();
  }

  private end(): void {
    for (const listener of this.endListeners.splice(0)) listener();
  }
}
