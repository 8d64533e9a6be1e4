import type { Admission } from '../admission/admission.ts';
import { Admitter } from '../admission/admitter.ts';
import type { Observer } from '../core/observer.ts';
import { sleep } from '../core/sleep.ts';
import { type Store, whenAnswered } from '../core/store.ts';
import type { Evaluation } from '../policy/evaluation.ts';
import type { Policy } from '../policy/policy.ts';
import type { SentRequest } from '../policy/request.ts';
import { faultAnswer, type HttpAnswer, refusalAnswer } from './answers.ts';
import type { Caller } from './caller.ts';
import { corsHeaders, preflightAnswer, withCors } from './cors.ts';
import { type HeaderList, quotaHeaders } from './quota-headers.ts';

/** An admitted request, as its front carries on with it. */
export interface Passage {
  readonly evaluation: Evaluation;
  readonly admission: Admission;
  readonly quota: HeaderList;
  readonly cors: HeaderList | undefined;
}

export type Proceed = (passage: Passage) => void;

/** Takes an HTTP request through `evaluate` and `admit`, and answers it unless it may go on. */
export class Gate {
  private readonly admitter: Admitter;

  constructor(
    store: Store,
    private readonly observer: Observer,
  ) {
    this.admitter = new Admitter(store, observer);
  }

  pass(policy: Policy, sent: SentRequest, caller: Caller, proceed: Proceed): void {
    let evaluation: Evaluation | Promise<Evaluation>;
    try {
      evaluation = policy.evaluate(sent, this.observer);
    } catch (error) {
      this.fail(caller, error);
      return;
    }
    const done = whenAnswered(evaluation, (ready) =>
      whenAnswered(this.admitter.admit(ready.charges, ready), (admission) =>
        this.act(ready, admission, caller, proceed),
      ),
    );
    if (done instanceof Promise) done.catch((error) => this.fail(caller, error));
  }

  fail(caller: Caller, error: unknown): void {
    this.observer.failed?.(error);
    caller.fail(error);
  }

  private act(
    evaluation: Evaluation,
    admission: Admission,
    caller: Caller,
    proceed: Proceed,
  ): void | Promise<void> {
    const { policy } = evaluation;
    if (admission.decision && caller.gone) return void admission.release();
    if (admission.holdsSlots) caller.onEnd(() => admission.release());
    const quota = quotaHeaders(admission.decision, policy.headers);
    const cors = policy.cors && corsHeaders(policy.cors, evaluation.request);
    const goOn = (): void => {
      const answer = answerTo(evaluation, admission, quota);
      if (answer === undefined) proceed({ evaluation, admission, quota, cors });
      else caller.send(cors ? { ...answer, headers: withCors(answer.headers, cors) } : answer);
    };
    return admission.isQueued ? waitInQueue(admission, caller, goOn) : goOn();
  }
}

/** Undefined for a request that may go on. */
function answerTo(
  { isPreflight, request }: Evaluation,
  { decision, fault }: Admission,
  quota: HeaderList,
): HttpAnswer | undefined {
  if (isPreflight) return preflightAnswer(request);
  if (fault) return faultAnswer(fault, fault === 'TOO_MANY_WAITING' ? [] : quota);
  return decision && !decision.allowed ? refusalAnswer(decision, quota) : undefined;
}

/** A caller who hangs up leaves the queue at once. */
async function waitInQueue(admission: Admission, caller: Caller, goOn: () => void): Promise<void> {
  const hangUp = new AbortController();
  const stopListening = caller.onGone(() => hangUp.abort());
  await sleep(admission.delayMs, hangUp.signal).catch(() => {});
  admission.leaveQueue();
  stopListening();
  if (!hangUp.signal.aborted) goOn();
}
