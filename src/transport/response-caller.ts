import { type ServerResponse, STATUS_CODES } from 'node:http';
import { faultAnswer, type HttpAnswer } from '../http/answers.ts';
import type { Caller } from '../http/caller.ts';
import type { HeaderList } from '../http/quota-headers.ts';
import { isGone, onEnd } from './response-end.ts';

/** A caller of node:http. */
export class ResponseCaller implements Caller {
  constructor(protected readonly response: ServerResponse) {}

  get gone(): boolean {
    return isGone(this.response);
  }

  send(answer: HttpAnswer): void {
    send(this.response, answer);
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

export function send(response: ServerResponse, { status, headers, body }: HttpAnswer): void {
  response.writeHead(status, STATUS_CODES[status], headers).end(body, 'latin1');
}

/** The head of a response, for a socket that node:http has let go of. */
export function rawHead(status: number, headers: HeaderList): string {
  const lines = headers.map((text, i) => (i % 2 === 0 ? `${text}: ` : `${text}\r\n`));
  return `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${lines.join('')}\r\n`;
}
