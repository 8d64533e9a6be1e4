import type { Admission } from '../admission/admission.ts';
import type { Decision } from '../core/decision.ts';
import type { FaultCode } from '../core/observer.ts';
import type { Address } from '../http/address.ts';
import type { HttpAnswer } from '../http/answers.ts';
import type { HeaderList } from '../http/fields.ts';
import type { BodyFields } from '../policy/body-fields.ts';
import type { Evaluation } from '../policy/evaluation.ts';

/** A front's side of one exchange: all that depends on its protocol or framework. */
export interface Responder {
  /** Whether the caller has left. */
  readonly gone: boolean;
  /** Of the response, or 0 until that begins. */
  readonly status?: number;
  /** Sends an answer of our own. `decision` is what the limits said, if any applied. */
  send(answer: HttpAnswer, decision?: Decision): void;
  /** The request is admitted. The front must call `finishWork` when the work on it is over. */
  proceed(admitted: AdmittedRequest): void;
  /** Something went wrong that nothing expected. */
  fail(error: unknown): void;
  /** Calls the listener once, when the response is over or the caller has left. */
  onEnd(listener: () => void): void;

  /** The caller left before it was admitted, so there will be no answer. */
  drop?(): void;
  /** Tells a front that keeps budgets who the client is, behind any proxies. */
  attributeTo?(client: Address): void;
  /** For a front in which a hang-up can hide behind a body that has not been read. */
  isStillThere?(): Promise<boolean> | undefined;
  /** Needed in a front whose requests have `hasBody`. */
  readBody?(evaluation: Evaluation): BodyReading;
}

/** An exchange in its upstream phase, as its front sees it. */
export interface AdmittedRequest {
  readonly evaluation: Evaluation;
  readonly admission: Admission;
  /** Headers to add to the response. */
  readonly quota: HeaderList;
  readonly cors: HeaderList | undefined;
  /** Has the exchange tell this work if the caller leaves, or the response ends, before it does. */
  watchFor(work: Work): void;
  /** The exchange ends now, or else when its response does. */
  finishWork(): void;
  /** Sends an answer of our own, with the headers that let a page read it. */
  send(answer: HttpAnswer): void;
  fail(error: unknown): void;
}

/**
 * Is given what has been read of a body, or why it cannot be read. It gives whether the request
 * goes on. Until then, no more of the body is passed on.
 */
export type BodyListener = (body: BodyFields | FaultCode, isFinal: boolean) => Promise<boolean>;

/** The reading of one request's body. */
export interface BodyReading {
  run(listener: BodyListener): Promise<void>;
  /** No more of the body will come. */
  interrupt(): void;
  /** Frees all that it holds. */
  close(): void;
}

/** What an upstream or a handler is doing for an admitted request. */
export interface Work {
  /** The response is over or the caller has left, while the work goes on. */
  abandon(): void;
}
