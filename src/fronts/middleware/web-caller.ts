import type { Decision } from '../../core/decision.ts';
import type { Passage } from '../../gate/gate.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import type { AppCaller, Middleware } from './middleware.ts';
import { asError } from './outcome.ts';
import type { AppRequest } from './questions.ts';

/** A request may go on, or has an answer, or else its caller has left. */
export interface Verdict {
  readonly passage?: Passage;
  readonly answer?: HttpAnswer;
  readonly decision?: Decision | undefined;
}

export const CLIENT_CLOSED_REQUEST = 499;

/** The caller of a handler that returns its response. */
export class WebCaller implements AppCaller {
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

  proceed(passage: Passage): void {
    this.resolve({ passage, decision: passage.admission.decision });
  }

  send(answer: HttpAnswer, decision?: Decision): void {
    this.end?.();
    this.resolve({ answer, decision });
  }

  fail(error: unknown): void {
    this.end?.();
    this.reject(asError(error));
  }

  onEnd(listener: () => void): void {
    this.end = listener;
    const { signal } = this.request;
    // The handler has yet to claim the slots that this frees.
    if (signal.aborted) setTimeout(listener);
    else signal.addEventListener('abort', listener);
  }

  onGone(listener: () => void): () => void {
    const { signal } = this.request;
    const leave = (): void => {
      listener();
      this.leave();
    };
    if (signal.aborted) leave();
    signal.addEventListener('abort', leave);
    return () => signal.removeEventListener('abort', leave);
  }

  /** Runs the handler, settles from its response, and holds any slots until that has been read. */
  async serve(
    { admission }: Passage,
    handle: () => Response | PromiseLike<Response>,
  ): Promise<Response> {
    const handled = admission.holdsSlots ? admission.awaitHandler() : undefined;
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

  protected leave(): void {
    this.end?.();
    this.resolve({});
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
