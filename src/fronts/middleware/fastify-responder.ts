import type { ServerResponse } from 'node:http';
import { SWITCHING_PROTOCOLS } from '../../admission/seat.ts';
import type { Decision } from '../../core/decision.ts';
import type { AdmittedRequest } from '../../gate/responder.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import { afterCall } from './node-http.ts';
import { type Next, NodeResponder, type Refuse } from './node-responder.ts';
import type { Head } from './outcome.ts';

/** How long an `onRefusal` that returns the reply has to send it, as `reply.view` does later. */
const LATE_SEND_MS = 2000;

/** As much of Fastify's reply as is used here, so that NestJS on Express needs no Fastify. */
export interface Reply {
  readonly raw: ServerResponse;
  code(status: number): unknown;
  header(name: string, value: string): unknown;
  getHeader(name: string): unknown;
  readonly sent: boolean;
  send(body: unknown): unknown;
  hijack(): unknown;
  then(onSent: () => void, onError: (error: Error) => void): void;
}

export class ReplyHead implements Head {
  constructor(private readonly reply: Reply) {}

  getHeader(name: string): unknown {
    return this.reply.getHeader(name);
  }

  setHeader(name: string, value: string): void {
    this.reply.header(name, value);
  }
}

/** Answers through Fastify's reply, so that other hooks and their headers still apply. */
export class FastifyResponder extends NodeResponder {
  /** The usual answer, until the application gives its own. */
  private unsent: HttpAnswer | undefined;

  constructor(
    request: object,
    private readonly reply: Reply,
    done: Next,
    refuse: Refuse | undefined,
  ) {
    super(request, reply.raw, done, refuse);
    this.head = new ReplyHead(reply);
  }

  override proceed(exchange: AdmittedRequest): void {
    const { admission } = exchange;
    // A WebSocket's handshake is written straight to its socket, so no answer is ever seen.
    if (admission.seats && (this.reply.raw.req as { upgrade?: boolean }).upgrade)
      afterCall(this.reply, 'hijack', () =>
        admission.tellSeats(() => undefined, SWITCHING_PROTOCOLS),
      );
    super.proceed(exchange);
  }

  override send(answer: HttpAnswer, decision?: Decision): void {
    this.unsent = answer;
    if (this.refuse) {
      // `reply.sent` stays false while an `onSend` hook or a stream is at work.
      this.whenAnswered(() => {
        this.unsent = undefined;
      });
      // A reply is a thenable that waits to be sent, and `reply.header()` returns it too.
      afterCall(this.reply, 'then', () => {
        if (this.unsent) setTimeout(() => this.sendReturned(undefined), LATE_SEND_MS);
      });
    }
    super.send(answer, decision);
  }

  override fail(error: unknown): void {
    this.unsent = undefined;
    super.fail(error);
  }

  /** An `onRefusal` that only logs gets the usual answer, even if its logger gives a count. */
  protected override sendReturned(value: unknown): void {
    if (this.unsent === undefined || this.reply.sent || this.response.headersSent) return;
    if (typeof value === 'string' || typeof value === 'object') this.reply.send(value);
    else this.write(this.unsent);
  }

  protected override whenHandled(handled: () => void): void {
    super.whenHandled(handled);
    this.whenAnswered(handled);
  }

  private whenAnswered(listener: () => void): void {
    for (const verb of ['send', 'hijack'] as const) afterCall(this.reply, verb, listener);
  }

  protected override begin(status: number, headers: HttpAnswer['headers']): void {
    super.begin(status, headers);
    this.reply.code(status);
  }

  protected override end(body: string): void {
    this.reply.send(Buffer.from(body, 'latin1'));
  }
}
