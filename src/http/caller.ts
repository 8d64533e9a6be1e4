import type { ServerResponse } from 'node:http';
import { faultAnswer, type HttpAnswer, send } from './answers.ts';
import { isGone, onEnd } from './response-end.ts';

/** Whoever waits for the answer to a request, in whichever server or framework. */
export interface Caller {
  readonly gone: boolean;
  send(answer: HttpAnswer): void;
  /** Something went wrong that nothing expected. */
  fail(error: unknown): void;
  /** Gives a function that stops listening. */
  onGone(listener: () => void): () => void;
  /** Calls once, when the response is over or the caller has left. */
  onEnd(listener: () => void): void;
}

/** A caller of node:http. */
export class ResponseCaller implements Caller {
  protected readonly response: ServerResponse;

  constructor(response: ServerResponse) {
    this.response = response;
  }

  get gone(): boolean {
    return isGone(this.response);
  }

  send(answer: HttpAnswer): void {
    send(this.response, answer);
  }

  fail(_error: unknown): void {
    if (this.response.headersSent) this.response.destroy();
    else this.send(faultAnswer('INTERNAL_ERROR'));
  }

  onGone(listener: () => void): () => void {
    return onEnd(this.response, listener);
  }

  onEnd(listener: () => void): void {
    onEnd(this.response, listener);
  }
}
