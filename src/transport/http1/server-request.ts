import { STATUS_CODES } from 'node:http';
import type { Caller } from '../../gate/responder.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import type { HeaderList } from '../../http/quota-headers.ts';
import type { SentRequest } from '../../policy/request.ts';
import type { RequestBody } from '../request-body.ts';
import type { RequestHead } from './parser.ts';
import { framingLine, linesOf, type MessageWriter } from './writer.ts';

// A load balancer that reuses a connection as we close it gives a 502. Google's waits 600 s.
export const KEEP_ALIVE_MS = 620_000;
export const STALL_MS = 60_000;
const KEEP_ALIVE = `connection: keep-alive\r\nkeep-alive: timeout=${KEEP_ALIVE_MS / 1000}\r\n`;
const CLOSE = 'connection: close\r\n';
const UPGRADE = 'connection: upgrade\r\nupgrade: websocket\r\n';

/** What an exchange needs of the connection that it came on. */
export interface Line {
  readonly writer: MessageWriter;
  readonly isSecure: boolean;
  readonly isRetiring: boolean;
  /** Carries on after any change. */
  advance(): void;
  /** From here on, all that the caller sends is the body. */
  openTunnel(): void;
  isStillThere(): Promise<boolean>;
  cut(): void;
}

/** Where a streamed response comes from. */
export interface ResponseSource {
  /** How long the caller may leave it unread. */
  readonly stallMs: number;
  /** The caller has caught up. */
  resume(): void;
  /** The caller has left before the end. */
  abandon(): void;
}

/** One request that has come to our server, and its response. */
export class Exchange implements Caller {
  gone = false;
  isOver = false;
  status = 0;
  /** Whether any of the response has been written. */
  hasBegun = false;
  /** Whether the caller waits for 100 Continue before it sends the body. */
  awaitsContinue: boolean;
  keepsAlive: boolean;
  /** Whether the response has neither a length nor chunks. */
  endsWithConnection = false;
  source: ResponseSource | undefined = undefined;
  readonly isWebSocket: boolean;
  private listeners: Set<() => void> | undefined = undefined;

  constructor(
    readonly head: RequestHead,
    readonly request: SentRequest,
    /** Undefined if it has none. A WebSocket's is its frames, once the handshake has succeeded. */
    public body: RequestBody | undefined,
    readonly line: Line,
  ) {
    this.isWebSocket = request.opensTunnel === true;
    this.awaitsContinue = !!body && !head.isLegacy && head.fields.names.includes('expect');
    // What follows a declined handshake may be frames, which must not pass for a request.
    this.keepsAlive = head.keepsAlive && !this.isWebSocket && request.fault === undefined;
  }

  send(answer: HttpAnswer): void {
    if (this.isOver) return;
    this.status = answer.status;
    const body = this.head.method === 'HEAD' ? '' : answer.body;
    this.line.writer.writeText(answerHead(answer, this.connectionLines()) + body);
    this.finish();
  }

  fail(): void {
    if (this.hasBegun) this.line.cut();
    else this.send(faultAnswer('INTERNAL_ERROR'));
  }

  /** Prepares a response, whose head goes with the first `write`. Until then `send` can replace it. */
  begin(status: number, reason: string, headers: HeaderList, length: number | undefined): void {
    this.status = status;
    const needsEnd = length === undefined && mayHaveBody(this.head.method, status);
    this.endsWithConnection = status === 101 || (needsEnd && this.head.isLegacy);
    if (this.endsWithConnection) this.keepsAlive = false;
    const isChunked = needsEnd && !this.head.isLegacy;
    const framing = framingLine(isChunked ? 'chunked' : length);
    const connection = status === 101 ? UPGRADE : this.connectionLines();
    const date = hasHeader(headers, 'date') ? '' : dateLine();
    const lines = `${linesOf(headers)}${date}${framing}${connection}`;
    this.line.writer.begin(`HTTP/1.1 ${status} ${reason}\r\n${lines}\r\n`, isChunked);
    if (status === 101) this.line.openTunnel();
  }

  /** False asks for no more until the source is resumed. */
  write(piece: Buffer, isLast: boolean, trailers?: HeaderList): boolean {
    if (this.isOver) return true;
    const { writer } = this.line;
    this.hasBegun = true;
    writer.write(piece, isLast, trailers);
    if (isLast) this.finish();
    else if (writer.isBackedUp) this.line.advance();
    return !writer.isBackedUp;
  }

  onGone(listener: () => void): () => void {
    this.onEnd(listener);
    return () => this.listeners?.delete(listener);
  }

  onEnd(listener: () => void): void {
    this.listeners ??= new Set();
    if (this.isOver) listener();
    else this.listeners.add(listener);
  }

  /** For its connection, when that can carry no more of it. */
  abandon(): void {
    if (this.isOver) return;
    this.gone = true;
    this.end();
    this.source?.abandon();
    this.body?.stopKeeping();
  }

  private connectionLines(): string {
    // A caller who was never asked for its body may send it or not, so no later request can be found.
    if (this.line.isRetiring || (this.awaitsContinue && !this.body?.isComplete)) {
      this.keepsAlive = false;
    }
    return this.keepsAlive ? KEEP_ALIVE : CLOSE;
  }

  private finish(): void {
    this.hasBegun = true;
    this.end();
    this.body?.discard();
    this.line.advance();
  }

  private end(): void {
    this.isOver = true;
    if (this.listeners) for (const listener of this.listeners) listener();
  }
}

export function mayHaveBody(method: string, status: number): boolean {
  return method !== 'HEAD' && status >= 200 && status !== 204 && status !== 304;
}

export function answerHead({ status, headers }: HttpAnswer, connection = CLOSE): string {
  const lines = `${linesOf(headers)}${dateLine()}${connection}`;
  return `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}\r\n${lines}\r\n`;
}

function hasHeader(headers: HeaderList, name: string): boolean {
  for (let i = 0; i < headers.length; i += 2) if (headers[i] === name) return true;
  return false;
}

let lastDate = { second: 0, line: '' };

function dateLine(): string {
  const second = Math.floor(Date.now() / 1000);
  if (second !== lastDate.second) {
    lastDate = { second, line: `date: ${new Date(second * 1000).toUTCString()}\r\n` };
  }
  return lastDate.line;
}
