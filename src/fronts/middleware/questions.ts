import { whenAnswered } from '../../core/store.ts';
import type { Identity } from '../../policy/directory.ts';
import type { SentRequest } from '../../policy/request.ts';
import type { BodySource } from './body-sources.ts';

/** A request, with the framework's own form of it, which the application's functions are given. */
export interface AppRequest<Request> extends SentRequest {
  readonly native: Request;
  /** What those functions gave. */
  answers: readonly unknown[] | undefined;
  isSkipped: boolean;
  vouched: Identity | undefined;
  /** Set only under a policy that reads bodies. */
  hasBody: boolean | undefined;
  readonly body: BodySource;
  /** All that an application could choose a middleware by. Undefined for a test's invention. */
  readonly likeness: readonly unknown[] | undefined;
  /** The server of node:http that it came to. */
  readonly server?: object | undefined;
  /** Has its framework say which proxies are trusted. `header` is the one that names the client. */
  followFramework?(header: string): void;
}

type Question<Request> = (request: Request) => unknown;

/** The application's functions of a request. They are asked first, so that a policy need not wait. */
export class Questions<Request> {
  private readonly questions: Question<Request>[] = [];
  /** Those that a skipped request is asked, each in its place among the others. */
  private whenSkipped: Question<Request>[] = [];

  constructor(private readonly skip: Question<Request> | undefined) {
    if (skip !== undefined) checkFunction('skip', skip);
  }

  /** Gives a way to read its answer. It is asked once for a request, however often it is added. */
  add(
    name: string,
    question: Question<Request>,
    evenIfSkipped = false,
  ): (sent: SentRequest) => unknown {
    checkFunction(name, question);
    if (!this.questions.includes(question)) this.questions.push(question);
    const position = this.questions.indexOf(question);
    if (evenIfSkipped)
      this.whenSkipped = this.questions.map((each) => (each === question ? each : () => undefined));
    return (sent) => (sent as AppRequest<Request>).answers?.[position];
  }

  /** Fills in the request's answers, at once unless a function gives a promise. */
  ask(request: AppRequest<Request>): void | Promise<void> {
    const { skip } = this;
    if (skip === undefined) return this.askAll(request, this.questions);
    return whenAnswered(promised(skip(request.native)), (isSkipped) => {
      request.isSkipped = Boolean(isSkipped);
      return this.askAll(request, isSkipped ? this.whenSkipped : this.questions);
    }) as void | Promise<void>;
  }

  private askAll(
    request: AppRequest<Request>,
    questions: readonly Question<Request>[],
  ): void | Promise<void> {
    if (questions.length === 0) return;
    const answers: unknown[] = [];
    try {
      for (const question of questions) answers.push(promised(question(request.native)));
    } catch (error) {
      // Left alone, an earlier function's rejection would end the process.
      Promise.allSettled(answers);
      throw error;
    }
    return whenAnswered(answers.some(isThenable) ? Promise.all(answers) : answers, (all) => {
      request.answers = all;
    });
  }
}

export const wasSkipped = (sent: SentRequest): boolean => (sent as AppRequest<unknown>).isSkipped;

export function checkFunction(name: string, value: unknown): void {
  if (typeof value !== 'function') throw new TypeError(`${name} must be a function of the request`);
}

const isThenable = (value: unknown): boolean =>
  typeof value === 'object' && typeof (value as PromiseLike<unknown> | null)?.then === 'function';

/** The queries of Mongoose and Prisma are thenables, and not promises. */
const promised = (value: unknown): unknown => (isThenable(value) ? Promise.resolve(value) : value);
