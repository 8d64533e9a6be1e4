import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { Content } from '../api/call.ts';
import type { TopQuery } from '../api/inputs.ts';
import { ApiError } from '../api-error.ts';
import type { NodeFigures } from '../figures.ts';
import type { Reply } from '../reply.ts';
import { REQUEST_HEADER, type WorkerPortInfo, type WorkerRequest } from './worker-port.ts';

const FIGURES_TIMEOUT_MS = 2000;
const CALL_TIMEOUT_MS = 30_000;
const PASSED_ON = [
  'content-type',
  'content-length',
  'transfer-encoding',
  'idempotency-key',
  'if-none-match',
];

/** The supervisor's client for one worker's port. */
export class WorkerLink {
  /** Whether it let its last question go unanswered. */
  isSilent = false;

  constructor(private readonly worker: WorkerPortInfo) {}

  /** Gives each line of the answer, or undefined if the worker ends or does not answer in time. */
  async ask<Line>(ask: keyof NodeFigures, query?: TopQuery): Promise<Line[] | undefined> {
    const response = await this.send({ ask, query }, FIGURES_TIMEOUT_MS);
    const body = response && (await text(response).catch(() => undefined));
    const lines = body
      ?.trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line));
    if (lines && response?.statusCode !== 200)
      throw new ApiError(lines[0].error.code, lines[0].error.message);
    return lines;
  }

  /** A call is never sent twice, since a change would double. */
  async proxy(message: IncomingMessage, asked: WorkerRequest, isUpload: boolean): Promise<Reply> {
    const response = await this.send(asked, isUpload ? 0 : CALL_TIMEOUT_MS, message);
    if (response === undefined)
      throw new ApiError(
        'NOT_READY',
        'The worker did not answer. See whether the change was made before a retry.',
      );
    // The caller may read the answer as slowly as it likes.
    response.setTimeout(0);
    const type = response.headers['content-type'];
    if (type === undefined) response.resume();
    return { status: response.statusCode, content: type ? new Content(type, response) : undefined };
  }

  private async send(
    asked: WorkerRequest,
    timeout: number,
    message?: IncomingMessage,
  ): Promise<IncomingMessage | undefined> {
    const { port, secret } = this.worker;
    const passed = Object.entries(message?.headers ?? {}).filter(([name]) =>
      PASSED_ON.includes(name),
    );
    const outgoing = request({
      host: '127.0.0.1',
      port,
      method: message?.method,
      path: message?.url,
      agent: false,
      timeout,
      headers: {
        ...Object.fromEntries(passed),
        authorization: secret,
        // With `close`, a worker that refuses a large file would reset the connection under its own answer.
        connection: 'keep-alive',
        [REQUEST_HEADER]: encodeURIComponent(JSON.stringify(asked)),
      },
    });
    outgoing.on('timeout', () => outgoing.destroy()).on('error', () => {});
    if (message) message.on('error', () => outgoing.destroy()).pipe(outgoing);
    else outgoing.end();
    const [response] = await once(outgoing, 'response').catch(() => []);
    this.isSilent = response === undefined;
    return response?.once('close', () => {
      message?.unpipe().resume();
      outgoing.destroy();
    });
  }
}
