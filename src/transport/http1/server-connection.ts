import type { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { TLSSocket } from 'node:tls';
import type { FaultCode, Observer } from '../../core/observer.ts';
import type { Address } from '../../http/address.ts';
import { faultAnswer } from '../../http/answers.ts';
import type { ConnectionLimit } from '../connection-limit.ts';
import { Deadline } from '../deadline.ts';
import { RequestBody } from '../request-body.ts';
import { watchForReset } from './half-close.ts';
import { MalformedMessage, MessageReader, NO_BYTES, parseRequest } from './parser.ts';
import { sentRequestOf } from './sent-request.ts';
import { answerHead, Exchange, KEEP_ALIVE_MS, type Line, STALL_MS } from './server-request.ts';
import { MessageWriter } from './writer.ts';

const MAX_PIPELINED = 128;
const MAX_UNREAD_BYTES = 2 ** 17;
// More than the kernel holds for one connection, at both of its ends.
const READ_AHEAD_BYTES = 16 * 2 ** 20;

/** What a connection may be waiting for, and for how many milliseconds. */
const PATIENCE = {
  head: 60_000,
  upload: STALL_MS,
  handler: Number.POSITIVE_INFINITY,
  reading: STALL_MS,
  request: KEEP_ALIVE_MS,
  close: 10_000,
};

/** What the connections of one server share. */
export interface ServerState {
  readonly handler: (exchange: Exchange) => void;
  readonly observer: Observer;
  readonly limit: ConnectionLimit;
  /** Whether each response closes its connection. */
  readonly isRetiring: boolean;
  readonly isDraining: boolean;
}

/** A caller's connection. It hands over one request at a time, and reads no faster than that. */
export class ServerConnection implements Line {
  readonly writer: MessageWriter;
  private readonly reader = new MessageReader();
  private readonly deadline = new Deadline(() => this.giveUp());
  private exchange: Exchange | undefined = undefined;
  private awaited: keyof typeof PATIENCE | undefined = undefined;
  private requestsSinceRead = 0;
  private maxUnreadBytes = MAX_UNREAD_BYTES;
  private isAdvancing = false;
  private isPaused = false;
  private isClosing = false;
  private hasInputEnded = false;
  private halfCloseVerdict: Promise<void> | undefined = undefined;

  constructor(
    private readonly socket: Socket,
    /** The same socket, or the one under its TLS. */
    private readonly tcp: Socket,
    private readonly peer: Address,
    private readonly server: ServerState,
  ) {
    this.writer = new MessageWriter(socket);
    socket
      .on('data', (bytes) => this.receive(bytes))
      .on('drain', () => this.catchUp())
      .on('end', () => this.endInput())
      .on('error', () => this.cut())
      .on('close', () => this.cut());
    this.waitFor('head');
  }

  get isSecure(): boolean {
    return this.socket instanceof TLSSocket;
  }

  get isRetiring(): boolean {
    return this.server.isRetiring;
  }

  advance(): void {
    if (this.isAdvancing || this.socket.destroyed) return;
    this.isAdvancing = true;
    try {
      while (!this.isClosing && this.step());
    } catch (error) {
      if (error instanceof MalformedMessage) {
        this.reject(error.code);
      } else {
        this.server.observer.failed?.(error);
        this.cut();
      }
    }
    this.isAdvancing = false;
    this.pace();
  }

  openTunnel(): void {
    this.reader.expectBody(Number.POSITIVE_INFINITY);
    (this.exchange as Exchange).body = new RequestBody(() => this.advance());
  }

  /** A hang-up arrives behind the body, so this first reads whatever of that has come. */
  async isStillThere(): Promise<boolean> {
    const { socket } = this;
    this.maxUnreadBytes = READ_AHEAD_BYTES;
    this.advance();
    for (let seen = -1; seen !== socket.bytesRead; ) {
      seen = socket.bytesRead;
      // The first turn resumes reading, and the second polls.
      await nextTurn();
      await nextTurn();
    }
    this.maxUnreadBytes = MAX_UNREAD_BYTES;
    await this.halfCloseVerdict;
    return socket.writable;
  }

  cut(): void {
    this.socket.destroy();
    this.deadline.close();
    this.exchange?.abandon();
  }

  private receive(bytes: Buffer): void {
    if (this.isClosing) return;
    this.reader.add(bytes);
    this.requestsSinceRead = 0;
    if (this.awaited === 'upload') this.awaited = undefined;
    this.advance();
  }

  private catchUp(): void {
    if (this.awaited === 'reading') this.awaited = undefined;
    if (this.exchange?.isOver === false) this.exchange.source?.resume();
    this.advance();
  }

  private endInput(): void {
    this.hasInputEnded = true;
    if (this.reader.isEndless) this.exchange?.body?.add(NO_BYTES, true);
    this.advance();
  }

  /** Gives whether there may be more to do. */
  private step(): boolean {
    const { exchange, reader } = this;
    if (exchange === undefined) return this.takeRequest();
    if (exchange.body) this.feed(exchange, exchange.body);
    if (!exchange.isOver) {
      if (this.hasInputEnded) this.checkOnCaller(exchange);
      return false;
    }
    this.server.limit.callers.markIdle(this.tcp);
    if (!exchange.keepsAlive || this.server.isDraining) this.close();
    else if (!reader.isInBody) this.exchange = undefined;
    else if (this.hasInputEnded) this.close();
    return this.exchange === undefined;
  }

  private takeRequest(): boolean {
    const { reader, server } = this;
    if (this.writer.isBackedUp) return false;
    const text = reader.readHead();
    if (text === undefined) {
      if (this.hasInputEnded || (server.isDraining && !reader.hasHeadBegun)) this.close();
      return false;
    }
    const head = parseRequest(text);
    if (server.limit.isFull) {
      this.reject('TOO_MANY_CONNECTIONS');
      return false;
    }
    reader.expectBody(head.fields.framing ?? 0);
    const body = reader.isInBody ? new RequestBody(() => this.advance()) : undefined;
    // A body that is malformed already is found before anything is charged or forwarded.
    body?.add(reader.readBody(), !reader.isInBody);
    const exchange = new Exchange(head, sentRequestOf(head, this.peer), body, this);
    this.exchange = exchange;
    this.awaited = undefined;
    server.limit.callers.markBusy(this.tcp);
    if (this.requestsSinceRead++ <= MAX_PIPELINED) {
      server.handler(exchange);
    } else {
      server.observer.rejected?.('TOO_MANY_WAITING');
      exchange.send(faultAnswer('TOO_MANY_WAITING'));
    }
    return true;
  }

  private feed(exchange: Exchange, body: RequestBody): void {
    if (exchange.awaitsContinue && body.isWanted && !exchange.hasBegun) {
      exchange.awaitsContinue = false;
      this.writer.writeText('HTTP/1.1 100 Continue\r\n\r\n');
    }
    if (this.reader.isInBody) body.add(this.reader.readBody(), !this.reader.isInBody);
  }

  /** The caller sends no more, and its response is not over. */
  private checkOnCaller(exchange: Exchange): void {
    const { socket } = this;
    if (exchange.body?.isComplete === false) {
      this.cut();
    } else if (this.halfCloseVerdict === undefined) {
      const [sent, isTestable] = [
        socket.bytesWritten,
        !(exchange.hasBegun && exchange.endsWithConnection),
      ];
      if (exchange.hasBegun) this.writer.startChunkEarly();
      else this.writer.startResponseEarly();
      this.halfCloseVerdict = watchForReset(socket, this.tcp).then(() => {
        // A tunnel, or a stream to an HTTP/1.0 caller, has no byte to spare and may be quiet for ever.
        if (!isTestable && socket.bytesWritten === sent && !this.writer.isBackedUp) this.cut();
      });
    }
  }

  /** Decides whether to read on, and how long to wait for what must happen next. */
  private pace(): void {
    const { exchange, reader, socket } = this;
    const unread = reader.unreadBytes + (exchange?.body?.waitingBytes ?? 0);
    const isFull =
      (unread >= this.maxUnreadBytes || reader.unreadBytes >= MAX_UNREAD_BYTES) && !this.isClosing;
    if (isFull !== this.isPaused) socket[isFull ? 'pause' : 'resume']();
    this.isPaused = isFull;

    if (this.isClosing) this.waitFor(socket.writableFinished ? 'close' : 'reading');
    else if (this.writer.isBackedUp) this.waitFor('reading', exchange?.source?.stallMs);
    else if (exchange === undefined) this.waitFor(reader.hasHeadBegun ? 'head' : 'request');
    else if (!reader.isInBody || reader.isEndless || isFull) this.waitFor('handler');
    else this.waitFor(exchange.awaitsContinue ? 'handler' : 'upload');
  }

  private waitFor(awaited: keyof typeof PATIENCE, ms = PATIENCE[awaited]): void {
    if (awaited !== this.awaited) this.deadline.set(ms);
    this.awaited = awaited;
  }

  private giveUp(): void {
    const { awaited } = this;
    if (awaited === 'head' && this.reader.hasHeadBegun) {
      this.reject('REQUEST_TIMEOUT');
      this.pace();
      return;
    }
    if (awaited === 'reading') this.server.observer.connectionCut?.('unread_response');
    if (awaited === 'upload') this.server.observer.connectionCut?.('silent_upload');
    this.cut();
  }

  /** Answers what cannot be read as a request, after which the connection is of no use. */
  private reject(code: FaultCode): void {
    const { exchange } = this;
    this.server.observer.rejected?.(code);
    if (exchange?.hasBegun && !exchange.isOver) {
      this.cut();
      return;
    }
    const answer = faultAnswer(code);
    if (!exchange?.hasBegun) this.writer.writeText(answerHead(answer) + answer.body);
    this.server.limit.callers.markIdle(this.tcp);
    this.close(true);
    exchange?.abandon();
  }

  /** Closing on unread bytes sends a reset, and a caller who is still writing never reads its 429. */
  private close(mayBeWriting = this.reader.isInBody || this.reader.hasHeadBegun): void {
    this.isClosing = true;
    this.socket.end(() => (mayBeWriting ? this.pace() : this.cut()));
  }
}
