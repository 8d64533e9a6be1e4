import type { ServerResponse } from 'node:http';
import type { Decision } from '../../core/decision.ts';
import type { AdmittedRequest, BodyReading, Responder } from '../../gate/responder.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import type { HeaderList } from '../../http/fields.ts';
import { headersNamed } from '../../http/fields.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import { awaitHandler } from './handler-work.ts';
import { settleOn, whenHandled } from './node-http.ts';
import {
  asError,
  type Head,
  headersBesideBody,
  noteDecision,
  setHeaders,
  setQuotaAndCors,
} from './outcome.ts';
import { ignoreLateAnswer, watchForAnswer } from './own-refusal.ts';
import { bodyReadingOf } from './parsed-body.ts';
import { isGone, onEnd } from './response-end.ts';

export type Next = (error?: Error) => void;

/** Answers a refusal in the application's own way. `usual` is what would have been sent. */
export type Refuse = (decision: Decision, usual: HttpAnswer) => unknown;

/** Answers through a response of node:http. */
export class NodeResponder implements Responder {
  protected head: Head;

  constructor(
    protected readonly request: object,
    protected readonly response: ServerResponse,
    protected next: Next,
    protected readonly refuse: Refuse | undefined,
  ) {
    this.head = response;
  }

  get gone(): boolean {
    return isGone(this.response);
  }

  proceed(exchange: AdmittedRequest): void {
    const { admission } = exchange;
    if (admission.awaitsAnswer) settleOn(this.response, admission);
    const handled = awaitHandler(exchange);
    if (handled) this.whenHandled(handled);
    this.passOn(admission.decision, exchange.quota, exchange.cors);
  }

  passOn(decision: Decision | undefined, quota: HeaderList, cors?: HeaderList): void {
    noteDecision(this.request, decision);
    if (!this.response.headersSent) setQuotaAndCors(this.head, { quota, cors });
    this.next();
  }

  send(answer: HttpAnswer, decision?: Decision): void {
    noteDecision(this.request, decision);
    if (this.response.headersSent) {
      this.response.end();
    } else if (this.refuse && decision?.allowed === false) {
      this.begin(answer.status, headersBesideBody(answer));
      const isAnswering = watchForAnswer(this.response);
      new Promise((resolve) => resolve(this.refuse?.(decision, answer)))
        .then((value) => {
          if (this.sendReturned) this.sendReturned(value);
          else if (!isAnswering()) this.writeInstead(answer);
        })
        .catch((error) => this.fail(error));
    } else {
      this.write(answer);
    }
  }

  write({ status, headers, body }: HttpAnswer): void {
    this.begin(status, headers);
    this.end(body);
  }

  readBody(evaluation: Evaluation): BodyReading {
    return bodyReadingOf(evaluation);
  }

  fail(error: unknown): void {
    this.next(asError(error));
  }

  onEnd(listener: () => void): void {
    onEnd(this.response, listener);
  }

  /** For a framework whose handlers may answer by returning a value. */
  protected sendReturned?(value: unknown): void;

  /** For an `onRefusal` that only logs. The rest of the head was set before it ran. */
  private writeInstead(answer: HttpAnswer): void {
    const ofBody = headersNamed(answer.headers, (name) => name.startsWith('content-'));
    setHeaders(this.head, ofBody);
    this.end(answer.body);
    ignoreLateAnswer(this.response);
  }

  protected whenHandled(handled: () => void): void {
    whenHandled(this.response, handled);
  }

  protected begin(status: number, headers: HttpAnswer['headers']): void {
    this.response.statusCode = status;
    setHeaders(this.head, headers);
  }

  protected end(body: string): void {
    this.response.end(body, 'latin1');
  }
}
