import type { Decision } from '../core/decision.ts';
import type { HttpAnswer } from '../http/answers.ts';

/** Whoever waits for the answer to a request, in whichever server or framework. */
export interface Caller {
  readonly gone: boolean;
  /** Of its response, or 0 until that begins. */
  readonly status?: number;
  /** `decision` is what its limits said, if any applied. */
  send(answer: HttpAnswer, decision?: Decision): void;
  /** Something went wrong that nothing expected. */
  fail(error: unknown): void;
  /** Gives a function that stops listening. */
  onGone(listener: () => void): () => void;
  /** Calls once, when the response is over or the caller has left. */
  onEnd(listener: () => void): void;
}
