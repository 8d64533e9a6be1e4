import { STATUS_CODES } from 'node:http';
import { type Address, clientKeyOf } from '../../http/address.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import { type Fields, type HeaderList, mayHaveBody } from '../../http/fields.ts';
import type { HttpRequest } from '../../http/request.ts';
import type { Holdings } from '../holdings.ts';
import { type Incoming, KEEP_ALIVE_MS, type ResponseSource } from '../incoming.ts';
import type { RequestBody } from '../request-body.ts';
import type { RequestHead } from './parser.ts';
import { framingLine, linesOf, type MessageWriter } from './writer.ts';

/** How much more of an upload is read after its response, so that the connection can be used again. */
export const MAX_DISCARDED_BYTES = 2 ** 16;
const KEEP_ALIVE = `connection: keep-alive\r\nkeep-alive: timeout=${KEEP_ALIVE_MS / 1000}\r\n`;
const CLOSE = 'connection: close\r\n';
const UPGRADE = 'connection: upgrade\r\nupgrade: websocket\r\n';

/** What a request needs of the connection that it came on. */
export interface ClientConnection {
  readonly writer: MessageWriter;
  readonly holdings: Holdings;
  readonly isSecure: boolean;
  readonly isRetiring: boolean;
  /** Carries on after any change. */
  advance(): void;
  /** From here on, all that the caller sends is the body. */
  openTunnel(): void;
  isStillThere(): Promise<boolean>;
  cut(): void;
}

/** One HTTP/1.1 request that has come to our server, and its response. */
export class ServerRequest implements Incoming {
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
  private listener: (() => void) | undefined = undefined;

  constructor(
    readonly head: RequestHead,
    readonly request: HttpRequest,
    public body: RequestBody | undefined,
    private readonly connection: ClientConnection,
  ) {
    this.awaitsContinue = !!body && !head.isLegacy && head.fields.names.includes('expect');
    // What follows a declined handshake may be frames, which must not pass for a request.
    this.keepsAlive = head.keepsAlive && !request.opensTunnel && request.fault === undefined;
  }

  get version(): Incoming['version'] {
    return this.head.isLegacy ? '1.0' : '1.1';
  }

  get fields(): Fields {
    return this.head.fields;
  }

  get isSecure(): boolean {
    return this.connection.isSecure;
  }

  get isBackedUp(): boolean {
    return !this.isOver && this.connection.writer.isBackedUp;
  }

  send(answer: HttpAnswer): void {
    if (this.isOver) return;
    // Only a cut connection tells the caller that a body is incomplete.
    if (this.hasBegun) {
      this.connection.cut();
      return;
    }
    this.status = answer.status;
    if (this.body?.isComplete === false && !(Number(this.fields.framing) <= MAX_DISCARDED_BYTES))
      this.keepsAlive = false;
    const body = this.head.method === 'HEAD' ? '' : answer.body;
    this.connection.writer.writeText(answerHead(answer, this.connectionLines()) + body);
    this.finish();
  }

  begin(status: number, reason: string, headers: HeaderList, length: number | undefined): void {
    if (this.isOver) return;
    this.status = status;
    const needsEnd = length === undefined && mayHaveBody(this.head.method, status);
    this.endsWithConnection = status === 101 || (needsEnd && this.head.isLegacy);
    if (this.endsWithConnection) this.keepsAlive = false;
    const isChunked = needsEnd && !this.head.isLegacy;
    const framing = framingLine(isChunked ? 'chunked' : length);
    const connection = status === 101 ? UPGRADE : this.connectionLines();
    const date = hasHeader(headers, 'date') ? '' : dateLine();
    const lines = `${linesOf(headers)}${date}${framing}${connection}`;
    this.connection.writer.begin(`HTTP/1.1 ${status} ${reason}\r\n${lines}\r\n`, isChunked);
    if (status === 101) this.connection.openTunnel();
  }

  write(piece: Buffer, isLast: boolean, trailers?: HeaderList): boolean {
    if (this.isOver) return true;
    const { writer } = this.connection;
    this.hasBegun = true;
    writer.write(piece, isLast, this.source?.givesPieces ?? false, trailers);
    if (isLast) this.finish();
    else if (writer.isBackedUp) this.connection.advance();
    return !this.isBackedUp;
  }

  onEnd(listener: () => void): void {
    if (this.isOver) listener();
    else this.listener = listener;
  }

  isStillThere(): Promise<boolean> {
    return this.connection.isStillThere();
  }

  attributeTo(client: Address): void {
    if (client !== this.request.peer && !this.isOver)
      this.connection.holdings.attributeTo(clientKeyOf(client));
  }

  evict(): void {
    if (!this.isOver || !this.keepsAlive) this.connection.holdings.evict('TOO_MANY_WAITING');
  }

  outliveCaller(onEvicted: () => void): () => void {
    // The holdings now belong to this request, so the connection cannot take another.
    this.keepsAlive = false;
    return this.connection.holdings.keep(onEvicted);
  }

  /** For its connection, when that can carry no more of it. */
  abandon(): void {
    if (this.isOver) return;
    this.gone = true;
    this.end();
    this.body?.stopKeeping();
  }

  private connectionLines(): string {
    // A caller who was never asked for its body may send it or not, so no later request can be found.
    if (this.connection.isRetiring || (this.awaitsContinue && !this.body?.isComplete)) {
      this.keepsAlive = false;
    }
    return this.keepsAlive ? KEEP_ALIVE : CLOSE;
  }

  private finish(): void {
    this.hasBegun = true;
    this.end();
    this.body?.discard();
    this.connection.advance();
  }

  private end(): void {
    const { listener } = this;
    this.isOver = true;
    // The connection may keep this request while it discards the rest of an upload.
    this.listener = undefined;
    listener?.();
  }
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
