import type { Admission } from '../admission/admission.ts';
import type { Decision } from '../core/decision.ts';
import type { FaultCode } from '../core/observer.ts';
import type { Served } from '../core/tracing.ts';
import type { Address } from '../http/address.ts';
import type { HttpAnswer } from '../http/answers.ts';
import type { HeaderList } from '../http/fields.ts';
import type { BodyFields } from '../policy/body-fields.ts';
import type { Evaluation } from '../policy/evaluation.ts';

/** A front's side of one exchange: all that depends on its protocol or framework. */
export interface Responder {
  /** Whether the caller has left. */
  readonly gone: boolean;
  /** The response's status code, or 0 before the response begins. */
  readonly status?: number;
  /** The request as a server of ours has it, for its span. */
  readonly incoming?: Served;
  /** Sends an answer of our own. `decision` is what the limits said, if any applied. */
  send(answer: HttpAnswer, decision?: Decision): void;
  /** The request is admitted. The front must call `finishWork` when the work on it is over. */
  proceed(admitted: AdmittedRequest): void | Promise<void>;
  /** Something went wrong that nothing expected. */
  fail(error: unknown): void;
  /** Calls the listener once, when the response is over or the caller has left. */
  onEnd(listener: () => void): void;

  /** The caller left before it was admitted, so there will be no answer. */
  drop?(): void;
  /** Passes on the client's address, found behind any proxies, for the front's budgets. */
  attributeTo?(client: Address): void;
  /** The request is about to wait in a queue, for at most this long in all. */
  willWait?(mostMs: number): void;
  /** Checks for a hang-up that an unread body hides. Undefined if the request has no body. */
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
  /** Calls `work.abandon` if the caller leaves, or the response ends, before the work finishes. */
  registerWork(work: Work): void;
  /** Marks the work as done. The exchange ends once the response has also ended. */
  finishWork(): void;
  /** Sends an answer of our own, with any CORS headers. */
  send(answer: HttpAnswer): void;
  fail(error: unknown): void;
}

/**
 * Is called with the fields that have been read of a body, or with a fault. It resolves to whether
 * the request may go on, and no more of the body is passed on until it does.
 */
export type BodyListener = (body: BodyFields | FaultCode, isFinal: boolean) => Promise<boolean>;

/** The reading of one request's body. */
export interface BodyReading {
  /** It calls `onUnread` instead if the application ends the request first. The head's charges then stand. */
  run(listener: BodyListener, onUnread: () => void): Promise<void>;
  /** No more of the body will come. */
  interrupt(): void;
  /** Frees all that it holds. */
  close(): void;
}

/** What an upstream or a handler is doing for an admitted request. */
export interface Work {
  /** Called if the response ends or the caller leaves first. The work decides whether to stop. */
  abandon(): void;
}
