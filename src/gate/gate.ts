import type { Admission } from '../admission/admission.ts';
import { Admitter } from '../admission/admitter.ts';
import { Bans } from '../admission/bans.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import { sleep } from '../core/sleep.ts';
import { type Store, whenAnswered } from '../core/store.ts';
import { toWire } from '../core/text.ts';
import { faultAnswer, type HttpAnswer, jsonAnswer } from '../http/answers.ts';
import { corsHeaders, preflightAnswer, withCors } from '../http/cors.ts';
import { type HeaderList, quotaHeaders } from '../http/quota-headers.ts';
import { refusalAnswer } from '../http/refusal.ts';
import { refusalForSdk } from '../metering/llm/refusals.ts';
import { accountsOf } from '../policy/balances.ts';
import type { BodyFields } from '../policy/body-fields.ts';
import type { Evaluation } from '../policy/evaluation.ts';
import type { Policy } from '../policy/policy.ts';
import type { SentRequest } from '../policy/request.ts';
import { overridesOf, recordOf } from './decision-record.ts';
import type { Caller } from './responder.ts';

/** An admitted request, as its front carries on with it. */
export interface Passage {
  readonly evaluation: Evaluation;
  readonly admission: Admission;
  readonly quota: HeaderList;
  readonly cors: HeaderList | undefined;
}

export type Proceed = (passage: Passage) => void;

/** How a front that can do so reads the body that an evaluation waits for. */
export type ReadBody<From> = (
  caller: From,
  evaluation: Evaluation,
) => Promise<BodyFields | FaultCode>;

/** Takes an HTTP request through `evaluate` and `admit`, and answers it unless it may go on. */
export class Gate<From extends Caller = Caller> {
  private readonly admitter: Admitter;

  constructor(
    store: Store,
    private readonly observer: Observer,
    private readonly readBody?: ReadBody<From>,
  ) {
    this.admitter = new Admitter(store, observer, Bans.of(store));
  }

  pass(policy: Policy, sent: SentRequest, caller: From, proceed: Proceed): void {
    let evaluation: Evaluation | Promise<Evaluation>;
    try {
      evaluation = policy.evaluate(sent, this.observer);
    } catch (error) {
      this.fail(caller, error);
      return;
    }
    const done = whenAnswered(evaluation, (ready) =>
      whenAnswered(
        ready.bodyRules
          ? this.admitWithBody(ready, caller)
          : this.admitter.admit(ready.charges, ready),
        (admission) => this.act(ready, admission, caller, proceed),
      ),
    );
    if (done instanceof Promise) done.catch((error) => this.fail(caller, error));
  }

  fail(caller: Caller, error: unknown): void {
    this.observer.failed?.(error);
    caller.fail(error);
  }

  /** The body is read only once the limits by address have room. */
  private async admitWithBody(evaluation: Evaluation, caller: From): Promise<Admission> {
    const refused = await this.admitter.refuseEarly(evaluation.charges);
    if (refused) return refused;
    evaluation.takeBody(await (this.readBody as ReadBody<From>)(caller, evaluation));
    return this.admitter.admit(evaluation.charges, evaluation);
  }

  private async balancesFor(evaluation: Evaluation, quota: HeaderList): Promise<HttpAnswer> {
    const accounts = accountsOf(evaluation);
    const outcomes = accounts.length > 0 ? (await this.admitter.peek(accounts)).outcomes : [];
    if (outcomes.some(({ unavailable }) => unavailable)) return faultAnswer('STORE_UNAVAILABLE');
    const balances = outcomes.map(({ limit, remaining, resetMs }) => [
      limit.name,
      { capacity: limit.capacity, remaining, resetMs },
    ]);
    const body = toWire(JSON.stringify({ limits: Object.fromEntries(balances) }));
    return jsonAnswer(200, [...quota, 'cache-control', 'no-store'], body);
  }

  private record(evaluation: Evaluation, admission: Admission, caller: Caller): void {
    const [arrivedAt, start] = [admission.decision?.at ?? Date.now(), performance.now()];
    const write = (): void => {
      const msUntil = (time: number): number =>
        Math.max(0, Math.round(time - start - admission.delayMs));
      this.observer.recorded?.({
        ...recordOf(evaluation, admission, arrivedAt),
        exempt: evaluation.exemption && true,
        overrides: overridesOf(evaluation),
        status: caller.status || undefined,
        durationMs: msUntil(performance.now()),
        settledAfterMs: admission.correctedAt && msUntil(admission.correctedAt),
      });
    };
    if (caller.gone) write();
    else caller.onEnd(write);
  }

  private act(
    evaluation: Evaluation,
    admission: Admission,
    caller: Caller,
    proceed: Proceed,
  ): void | Promise<void> {
    const { policy } = evaluation;
    const { decisionLog } = policy;
    if (!admission.allowed) {
      evaluation.tally?.count(0, 1);
      this.observer.refused?.(admission.charges[0]?.key ?? '', () =>
        recordOf(evaluation, admission, Date.now()),
      );
    }
    if (decisionLog === 'all' || (decisionLog === 'refused' && !admission.allowed)) {
      this.record(evaluation, admission, caller);
    }
    if (admission.decision && caller.gone) return void admission.release();
    if (admission.holdsSlots) caller.onEnd(() => admission.release());
    const quota = quotaHeaders(admission.decision, policy.headers);
    const cors = policy.cors && corsHeaders(policy.cors, evaluation.request);
    const send = (answer: HttpAnswer): void =>
      caller.send(
        cors ? { ...answer, headers: withCors(answer.headers, cors) } : answer,
        admission.decision,
      );
    const goOn = (): void | Promise<void> => {
      const answer = answerTo(evaluation, admission, quota);
      if (answer) return send(answer);
      if (evaluation.isQuotaQuery) return this.balancesFor(evaluation, quota).then(send);
      if (evaluation.tally) admission.countIn(evaluation.tally);
      return proceed({ evaluation, admission, quota, cors });
    };
    return admission.isQueued ? waitInQueue(admission, caller, goOn) : goOn();
  }
}

/** Undefined for a request that may go on. */
function answerTo(
  { isPreflight, request, policy, banMs }: Evaluation,
  { decision, fault }: Admission,
  quota: HeaderList,
): HttpAnswer | undefined {
  if (isPreflight) return preflightAnswer(request);
  if (fault === 'BANNED')
    return faultAnswer(fault, ['retry-after', `${Math.ceil(banMs / 1000)}`], request.id);
  if (fault) return faultAnswer(fault, fault === 'TOO_MANY_WAITING' ? [] : quota, request.id);
  if (decision === undefined || decision.allowed) return undefined;
  const own = policy.refusals.get(decision.limitedBy as string);
  const refusal = policy.countsTokens ? refusalForSdk(request, decision.retryAfterMs, own) : own;
  return refusalAnswer(decision, quota, request.id, refusal);
}

/** A caller who hangs up leaves the queue at once. */
async function waitInQueue(
  admission: Admission,
  caller: Caller,
  goOn: () => unknown,
): Promise<void> {
  const hangUp = new AbortController();
  const stopListening = caller.onGone(() => hangUp.abort());
  await sleep(admission.delayMs, hangUp.signal).catch(() => {});
  admission.leaveQueue();
  stopListening();
  if (!hangUp.signal.aborted) await goOn();
}
