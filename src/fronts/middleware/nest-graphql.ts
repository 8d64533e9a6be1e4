import type { ServerResponse } from 'node:http';
import { type ExecutionContext, HttpException } from '@nestjs/common';
import type { Decision } from '../../core/decision.ts';
import type { AdmittedRequest, BodyReading, Responder } from '../../gate/responder.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import { type Reply, ReplyHead } from './fastify-responder.ts';
import type { NodeResponder } from './node-responder.ts';
import { headersBesideBody, noteDecision, setHeaders } from './outcome.ts';
import { errorIn, jsonIn } from './stated-error.ts';

export interface HttpCall {
  readonly request: object;
  readonly response: ServerResponse | Reply;
}

interface GraphqlContext {
  readonly req?: { res?: ServerResponse };
  readonly res?: ServerResponse | Reply;
  readonly reply?: Reply & { request?: object };
}

/** The HTTP request that carries a resolver's operation. One over a WebSocket has none. */
export function httpCallOf(context: ExecutionContext): HttpCall | undefined {
  const { req, res, reply } = context.getArgByIndex<GraphqlContext | undefined>(2) ?? {};
  const [request, response] = [reply?.request ?? req, reply ?? res ?? req?.res];
  return request && response && 'getHeader' in response ? { request, response } : undefined;
}

/** A refusal is an error of one field, since the operation's other fields may still be served. */
export class FieldResponder implements Responder {
  constructor(
    private readonly http: NodeResponder,
    private readonly call: HttpCall,
    private readonly refuse: ((decision: Decision) => unknown) | undefined,
  ) {}

  get gone(): boolean {
    return this.http.gone;
  }

  proceed(admitted: AdmittedRequest): void | Promise<void> {
    return this.http.proceed(admitted);
  }

  send(answer: HttpAnswer, decision?: Decision): void {
    const { request, response } = this.call;
    noteDecision(request, decision);
    const raw = 'raw' in response ? response.raw : response;
    const head = 'raw' in response ? new ReplyHead(response) : response;
    if (!raw.headersSent) setHeaders(head, headersBesideBody(answer));
    new Promise((resolve) => resolve(decision?.allowed === false && this.refuse?.(decision))).then(
      () => this.fail(fieldError(answer)),
      (error) => this.fail(error),
    );
  }

  readBody(evaluation: Evaluation): BodyReading {
    return this.http.readBody(evaluation);
  }

  fail(error: unknown): void {
    this.http.fail(error);
  }

  onEnd(listener: () => void): void {
    this.http.onEnd(listener);
  }
}

/** GraphQL gives the caller an error's `message` and `extensions`. */
function fieldError(answer: HttpAnswer): HttpException {
  const { message = 'Too many requests.', ...stated } = errorIn(answer) ?? {};
  const exception = new HttpException(jsonIn(answer) ?? message, answer.status);
  const extensions = { code: 'RATE_LIMIT_EXCEEDED', ...stated, status: answer.status };
  return Object.assign(exception, { message, extensions });
}
