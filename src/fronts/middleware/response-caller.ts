import type { ServerResponse } from 'node:http';
import type { Admission } from '../../admission/admission.ts';
import type { Decision } from '../../core/decision.ts';
import type { Passage } from '../../gate/gate.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import type { AppCaller } from './middleware.ts';
import { keepSlotsFor, settleOn } from './node-http.ts';
import {
  asError,
  type Head,
  headersBesideBody,
  noteDecision,
  setHeaders,
  setPassageHeaders,
} from './outcome.ts';
import { isGone, onEnd } from './response-end.ts';

export type Next = (error?: Error) => void;

/** Answers a refusal in the application's own way. `usual` is what would have been sent. */
export type Refuse = (decision: Decision, usual: HttpAnswer) => unknown;

/** A caller of node:http. */
export class ResponseCaller implements AppCaller {
  protected head: Head;

  constructor(
    private readonly request: object,
    protected readonly response: ServerResponse,
    private readonly next: Next,
    private readonly refuse: Refuse | undefined,
  ) {
    this.head = response;
  }

  get gone(): boolean {
    return isGone(this.response);
  }

  proceed(passage: Passage): void {
    const { admission } = passage;
    noteDecision(this.request, admission.decision);
    if (admission.isOpen) settleOn(this.response, admission);
    if (admission.holdsSlots) this.keepSlots(admission);
    if (!this.response.headersSent) setPassageHeaders(this.head, passage);
    this.next();
  }

  send(answer: HttpAnswer, decision?: Decision): void {
    noteDecision(this.request, decision);
    if (this.response.headersSent) {
      this.response.end();
    } else if (this.refuse && decision?.allowed === false) {
      this.begin(answer.status, headersBesideBody(answer));
      new Promise((resolve) => resolve(this.refuse?.(decision, answer)))
        .then((value) => this.sendReturned?.(value))
        .catch((error) => this.fail(error));
    } else {
      this.write(answer);
    }
  }

  write({ status, headers, body }: HttpAnswer): void {
    this.begin(status, headers);
    this.end(body);
  }

  fail(error: unknown): void {
    this.next(asError(error));
  }

  onGone(listener: () => void): () => void {
    return onEnd(this.response, listener);
  }

  onEnd(listener: () => void): void {
    onEnd(this.response, listener);
  }

  /** For a framework whose handlers may answer by returning a value. */
  protected sendReturned?(value: unknown): void;

  protected keepSlots(admission: Admission): () => void {
    return keepSlotsFor(this.response, admission);
  }

  protected begin(status: number, headers: HttpAnswer['headers']): void {
    this.response.statusCode = status;
    setHeaders(this.head, headers);
  }

  protected end(body: string): void {
    this.response.end(body, 'latin1');
  }
}
