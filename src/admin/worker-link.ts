import type { Worker } from 'node:cluster';
import type { Admin } from '../config/config.ts';
import { pace } from '../core/pace.ts';
import type { Logger } from '../observe/log.ts';
import { type MetricFamily, slicesOf } from '../observe/metrics/families.ts';
import { ApiError, type ApiErrorCode, internalError } from './api-error.ts';
import type { Inspector, NodeReport } from './inspector.ts';

type Method = keyof Inspector;
export type AnswerTo<Name extends Method> = Awaited<ReturnType<Inspector[Name]>>;

interface Question {
  readonly id: number;
  readonly method: Method;
  readonly argument: unknown;
}

type WorkerReply =
  | { readonly id: number; readonly value: unknown }
  | { readonly id: number; readonly code: ApiErrorCode; readonly message: string };

/** A report's metrics go ahead of it in slices, as one large message would stop the worker's traffic. */
interface MetricSlice {
  readonly id: number;
  readonly slice: MetricFamily;
}

/** Sent once a worker can answer, and then after each reload. */
interface PolicyNews {
  readonly admin: Admin | undefined;
}

// The channel also carries the supervisor's own words, which are strings.
type FromWorker = WorkerReply | MetricSlice | PolicyNews | string;

/** The supervisor's end of the channel to one worker. */
export class WorkerLink {
  /** Whether it let its last question go unanswered. */
  silent = false;
  private readonly waiting = new Map<number, (reply?: WorkerReply | MetricSlice) => void>();
  private lastId = 0;

  constructor(
    private readonly worker: Worker,
    onPolicy: (news: PolicyNews) => void,
  ) {
    worker
      .on('message', (message: FromWorker) => {
        if (typeof message === 'string') return;
        this.silent = false;
        if ('id' in message) this.waiting.get(message.id)?.(message);
        else onPolicy(message);
      })
      .once('exit', () => {
        for (const settle of this.waiting.values()) settle();
      });
  }

  /** Undefined if the worker ends, or does not answer in time. */
  async ask<Name extends Method>(
    method: Name,
    argument: Parameters<Inspector[Name]>[0],
    timeoutMs: number,
  ): Promise<AnswerTo<Name> | undefined> {
    const id = ++this.lastId;
    let timer: NodeJS.Timeout | undefined;
    const metrics: MetricFamily[] = [];
    const reply = await new Promise<WorkerReply | undefined>((resolve) => {
      this.waiting.set(id, (message) => {
        if (message === undefined || !('slice' in message)) return resolve(message);
        metrics.push(message.slice);
        timer?.refresh();
      });
      timer = setTimeout(() => resolve(undefined), timeoutMs);
      const question: Question = { id, method, argument };
      this.worker.send(question, (error) => error && resolve(undefined));
    });
    clearTimeout(timer);
    this.waiting.delete(id);
    this.silent = reply === undefined;
    if (reply && 'code' in reply) throw new ApiError(reply.code, reply.message);
    const value =
      reply && method === 'report' ? { ...(reply.value as NodeReport), metrics } : reply?.value;
    return value as AnswerTo<Name> | undefined;
  }
}

/** In a worker: answers the supervisor's questions. */
export function answerSupervisor(inspector: Inspector, log: Logger): void {
  process.on('message', async (question: Question | string) => {
    if (typeof question === 'string') return;
    const { id, method, argument } = question;
    try {
      if (method === 'report') await sendReport(id, await inspector.report());
      else tellSupervisor({ id, value: await inspector[method](argument as never) });
    } catch (err) {
      if (!(err instanceof ApiError)) log.error({ err }, 'an admin request failed');
      const { code, message } = err instanceof ApiError ? err : internalError();
      tellSupervisor({ id, code, message });
    }
  });
}

async function sendReport(id: number, { metrics, ...value }: NodeReport): Promise<void> {
  const pause = pace();
  for (const family of metrics) {
    for (const slice of slicesOf(family)) {
      tellSupervisor({ id, slice });
      await pause();
    }
  }
  tellSupervisor({ id, value });
}

export function tellSupervisor(message: WorkerReply | MetricSlice | PolicyNews): void {
  // Without a callback, a channel that has just closed would end the process.
  process.send?.(message, () => {});
}
