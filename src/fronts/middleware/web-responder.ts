import type { Decision } from '../../core/decision.ts';
import type { AdmittedRequest, BodyReading, Responder } from '../../gate/responder.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import { awaitHandler } from './handler-work.ts';
import type { Middleware } from './middleware.ts';
import { asError } from './outcome.ts';
import { bodyReadingOf } from './parsed-body.ts';
import type { AppRequest } from './questions.ts';

/** A request may go on, or has an answer, or else its caller has left. */
export interface Verdict {
  readonly admitted?: AdmittedRequest;
  readonly answer?: HttpAnswer;
  readonly decision?: Decision | undefined;
}

export const CLIENT_CLOSED_REQUEST = 499;

/** Answers for a handler that returns its response. */
export class WebResponder implements Responder {
  /** What is left to do when the response is over. */
  private end: (() => void) | undefined = undefined;
  private resolve: (verdict: Verdict) => void = () => {};
  private reject: (error: Error) => void = () => {};

  constructor(private readonly request: Request) {}

  /** A signal is costly to make, so only a request that is queued or holds a slot asks for one. */
  get gone(): boolean {
    return false;
  }

  verdictOf<Native>(middleware: Middleware<Native>, request: AppRequest<Native>): Promise<Verdict> {
    return new Promise((resolve, reject) => {
      [this.resolve, this.reject] = [resolve, reject];
      middleware.pass(request, this);
    });
  }

  proceed(admitted: AdmittedRequest): void {
    this.resolve({ admitted, decision: admitted.admission.decision });
  }

  send(answer: HttpAnswer, decision?: Decision): void {
    this.end?.();
    this.resolve({ answer, decision });
  }

  readBody(evaluation: Evaluation): BodyReading {
    return bodyReadingOf(evaluation);
  }

  fail(error: unknown): void {
    this.end?.();
    this.reject(asError(error));
  }

  onEnd(listener: () => void): void {
    this.end = listener;
    const { signal } = this.request;
    if (signal.aborted) listener();
    else signal.addEventListener('abort', listener);
  }

  drop(): void {
    this.resolve({});
  }

  /** Runs the handler, settles from its response, and holds any slots until that has been read. */
  async serve(
    exchange: AdmittedRequest,
    handle: () => Response | PromiseLike<Response>,
  ): Promise<Response> {
    const { admission } = exchange;
    const handled = awaitHandler(exchange);
    try {
      const response = await handle();
      admission.settle((name) => response?.headers.get(name), response?.status);
      if (this.end && this.request.method !== 'HEAD') return whenSent(response, this.end);
      this.end?.();
      return response;
    } catch (error) {
      admission.settle(() => undefined, 500);
      this.end?.();
      throw error;
    } finally {
      handled?.();
    }
  }
}

/** The same response, which calls `end` once its body has been read or given up. */
function whenSent(response: Response, end: () => void): Response {
  // A Bun handler that upgrades to a WebSocket gives no response.
  if (!response?.body) {
    end();
    return response;
  }
  const { readable, writable } = new TransformStream();
  response.body.pipeTo(writable).then(end, end);
  return new Response(readable, response);
}
