import { type ServerResponse, STATUS_CODES } from 'node:http';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import type { Caller } from '../../http/caller.ts';
import { isGone, onEnd } from './response-end.ts';

/** A caller of node:http. */
export class ResponseCaller implements Caller {
  constructor(protected readonly response: ServerResponse) {}

  get gone(): boolean {
    return isGone(this.response);
  }

  send({ status, headers, body }: HttpAnswer): void {
    this.response.writeHead(status, STATUS_CODES[status], headers).end(body, 'latin1');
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
