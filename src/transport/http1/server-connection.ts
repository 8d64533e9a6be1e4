import type { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { TLSSocket } from 'node:tls';
import type { FaultCode } from '../../core/observer.ts';
import type { Address } from '../../http/address.ts';
import { faultAnswer } from '../../http/answers.ts';
import { Deadline } from '../deadline.ts';
import { FREE_BYTES, type Holdings } from '../holdings.ts';
import { KEEP_ALIVE_MS, type ServerState, STALL_MS } from '../incoming.ts';
import { NO_BYTES, RequestBody } from '../request-body.ts';
import { sentRequestOf } from '../sent-request.ts';
import { watchForReset } from './half-close.ts';
import { headBytesOf, MalformedMessage, parseRequest } from './parser.ts';
import { MessageReader } from './reader.ts';
import {
  answerHead,
  type ClientConnection,
  MAX_DISCARDED_BYTES,
  ServerRequest,
} from './server-request.ts';
import { MessageWriter } from './writer.ts';

const HTTP2_START = Buffer.from('PRI * HTTP/2');
const MAX_PIPELINED = 128;
const MAX_UNREAD_BYTES = 2 ** 17;
// More than the kernel holds for one connection, at both of its ends.
const READ_AHEAD_BYTES = 16 * 2 ** 20;
// Node takes one more read from a socket that has been paused.
const READ_BYTES = 2 ** 16;
// Parsing more than this at once, or a pipelined request, waits for its client's share of the CPU.
const LIGHT_WORK_BYTES = 4096;
const CHUNKS_PER_STEP = 256;
// A caller that writes its whole upload before it reads gets this much time and room to find its answer.
const LINGER_MS = 2000;
const MAX_LINGER_BYTES = 32 * 2 ** 20;

/** What a connection may be waiting for, and for how many milliseconds. */
const PATIENCE = {
  head: 60_000,
  upload: STALL_MS,
  handler: Number.POSITIVE_INFINITY,
  reading: STALL_MS,
  request: KEEP_ALIVE_MS,
  close: LINGER_MS,
};

/** A caller's connection. It hands over one request at a time, and reads no faster than that. */
export class ServerConnection implements ClientConnection {
  readonly writer: MessageWriter;
  private reader = new MessageReader();
  private readonly deadline = new Deadline(() => this.giveUp());
  private request: ServerRequest | undefined = undefined;
  private awaited: keyof typeof PATIENCE | undefined = undefined;
  private requestsSinceRead = 0;
  private maxUnreadBytes = MAX_UNREAD_BYTES;
  private headBytes = 0;
  /** How much has arrived that nobody wants, since the response was over. */
  private unwantedBytes = 0;
  /** Set while its next step waits for a slice of time. */
  private cancelTurn: (() => void) | undefined = undefined;
  private isAdvancing = false;
  private isPaused = false;
  private isClosing = false;
  private isCountingUnsent = false;
  private hasInputEnded = false;
  private halfCloseVerdict: Promise<void> | undefined = undefined;
  private start = NO_BYTES;
  private readonly listeners: [event: string, listener: (bytes: Buffer) => void][] = [
    ['data', (bytes) => this.receive(bytes)],
    ['drain', () => this.catchUp()],
    ['end', () => this.endInput()],
    ['error', () => this.cut()],
    ['close', () => this.cut()],
  ];

  constructor(
    private readonly socket: Socket,
    /** The same socket, or the one under its TLS. */
    private readonly tcp: Socket,
    private readonly peer: Address,
    readonly holdings: Holdings,
    private readonly server: ServerState,
    /** Takes the socket over, with the bytes so far, if it starts as HTTP/2 does. */
    private useHttp2?: (received: Buffer) => void,
  ) {
    this.writer = new MessageWriter(socket, () => this.recount());
    holdings.onEvicted = (cause) => this.evict(cause);
    for (const [event, listener] of this.listeners) socket.on(event, listener);
    this.waitFor('head');
  }

  get isSecure(): boolean {
    return this.socket instanceof TLSSocket;
  }

  get isRetiring(): boolean {
    return this.server.isRetiring;
  }

  advance(hasTurn = false): void {
    if (this.isAdvancing || this.socket.destroyed) return;
    this.isAdvancing = true;
    try {
      let mayStep = hasTurn;
      while (!this.isClosing && (mayStep || this.mayStepNow()) && this.step()) mayStep = false;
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
    (this.request as ServerRequest).body = new RequestBody(() => this.advance());
  }

  /** A hang-up arrives behind the body, so this first reads whatever of that has come. */
  async isStillThere(): Promise<boolean> {
    const { socket } = this;
    this.maxUnreadBytes = READ_AHEAD_BYTES;
    this.advance();
    for (let seen = -1; seen !== socket.bytesRead || this.cancelTurn; ) {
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
    this.cancelTurn?.();
    this.request?.abandon();
    this.holdings.close();
  }

  private receive(bytes: Buffer): void {
    if (this.useHttp2) {
      this.checkForHttp2(bytes, this.useHttp2);
      return;
    }
    if (this.isClosing || this.request?.isOver) this.unwantedBytes += bytes.length;
    if (this.isClosing) {
      if (this.unwantedBytes > MAX_LINGER_BYTES) this.socket.pause();
      return;
    }
    this.reader.add(bytes);
    this.requestsSinceRead = 0;
    if (this.awaited === 'upload') this.awaited = undefined;
    this.advance();
  }

  /** Holds the first bytes back until they show which protocol this is. */
  private checkForHttp2(bytes: Buffer, useHttp2: (received: Buffer) => void): void {
    const start = this.start.length > 0 ? Buffer.concat([this.start, bytes]) : bytes;
    const known = Math.min(start.length, HTTP2_START.length);
    const mayBeHttp2 =
      start[0] === HTTP2_START[0] && HTTP2_START.compare(start, 0, known, 0, known) === 0;
    this.start = mayBeHttp2 ? start : NO_BYTES;
    if (!mayBeHttp2) {
      this.useHttp2 = undefined;
      this.receive(start);
    } else if (known === HTTP2_START.length) {
      this.deadline.close();
      for (const [event, listener] of this.listeners) this.socket.off(event, listener);
      useHttp2(start);
    }
  }

  private catchUp(): void {
    if (this.awaited === 'reading') this.awaited = undefined;
    if (this.request?.isOver === false) this.request.source?.resume();
    this.advance();
  }

  private endInput(): void {
    this.hasInputEnded = true;
    if (this.reader.isEndless) this.request?.body?.add(NO_BYTES, true);
    this.advance();
  }

  /** If the next step is heavy and must wait for a slice of time, this has `advance` called then. */
  private mayStepNow(): boolean {
    if (this.cancelTurn) return false;
    const { reader } = this;
    const { time } = this.server.budgets;
    const isPipelined = this.request === undefined && this.requestsSinceRead > 0;
    const isHeavy = isPipelined || reader.unreadBytes > LIGHT_WORK_BYTES;
    const takesTurns = isHeavy || (time.isContended && this.holdings.isOneOfMany);
    if (!takesTurns || !reader.hasFreshBytes || time.hasTime()) return true;
    const resume = (): void => {
      this.cancelTurn = undefined;
      this.advance(true);
    };
    const cancel = time.later(this.holdings.client, resume, isHeavy);
    this.cancelTurn = () => {
      this.cancelTurn = undefined;
      cancel();
    };
    return false;
  }

  /** Gives whether there may be more to do. */
  private step(): boolean {
    const { request, reader } = this;
    if (request === undefined) return this.takeRequest();
    if (request.body) this.feed(request, request.body);
    const hasMoreBody = reader.isInBody && reader.hasFreshBytes;
    if (!request.isOver) {
      if (this.hasInputEnded && !hasMoreBody) this.checkOnCaller(request);
      return hasMoreBody;
    }
    this.holdings.markIdle();
    if (!request.keepsAlive || this.server.isDraining) this.close();
    else if (!reader.isInBody) this.forgetRequest();
    else if (this.hasInputEnded || this.unwantedBytes > MAX_DISCARDED_BYTES) this.close();
    return this.request === undefined || hasMoreBody;
  }

  private forgetRequest(): void {
    this.request = undefined;
    this.headBytes = 0;
    this.unwantedBytes = 0;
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
    if (!this.holdings.markBusy()) {
      this.reject('TOO_MANY_CONNECTIONS');
      return false;
    }
    reader.expectBody(head.fields.framing ?? 0);
    const body = reader.isInBody ? new RequestBody(() => this.advance(), true) : undefined;
    // A body that is malformed already is found before anything is charged or forwarded.
    body?.add(reader.readBody(CHUNKS_PER_STEP), !reader.isInBody);
    reader.trailers = undefined;
    const request = new ServerRequest(head, sentRequestOf(head, this.peer), body, this);
    this.request = request;
    this.awaited = undefined;
    this.headBytes = headBytesOf(text, head.fields);
    if (this.requestsSinceRead++ <= MAX_PIPELINED) {
      server.handler(request);
    } else {
      server.observer.rejected?.('TOO_MANY_WAITING');
      request.send(faultAnswer('TOO_MANY_WAITING'));
    }
    return true;
  }

  private feed(request: ServerRequest, body: RequestBody): void {
    if (request.awaitsContinue && body.isWanted && !request.hasBegun) {
      request.awaitsContinue = false;
      this.writer.writeText('HTTP/1.1 100 Continue\r\n\r\n');
    }
    if (!this.reader.isInBody) return;
    body.add(this.reader.readBody(CHUNKS_PER_STEP), !this.reader.isInBody);
    // Nothing reads a request's trailers, which could be as large as a head.
    this.reader.trailers = undefined;
  }

  /** The caller sends no more, and its response is not over. */
  private checkOnCaller(request: ServerRequest): void {
    const { socket } = this;
    if (request.body?.isComplete === false) {
      this.cut();
    } else if (this.halfCloseVerdict === undefined) {
      const [sent, isTestable] = [
        socket.bytesWritten,
        !(request.hasBegun && request.endsWithConnection),
      ];
      if (request.hasBegun) this.writer.startChunkEarly();
      else this.writer.startResponseEarly();
      this.halfCloseVerdict = watchForReset(socket, this.tcp).then(() => {
        // A tunnel, or a stream to an HTTP/1.0 caller, has no byte to spare and may be quiet for ever.
        if (!isTestable && socket.bytesWritten === sent && !this.writer.isBackedUp) this.cut();
      });
    }
  }

  /** Decides whether to read on, and how long to wait for what must happen next. */
  private pace(): void {
    const { request, reader, socket } = this;
    const unread = reader.unreadBytes + (request?.body?.waitingBytes ?? 0);
    const isFull =
      !this.isClosing &&
      (unread >= this.maxUnreadBytes ||
        reader.unreadBytes >= MAX_UNREAD_BYTES ||
        this.cancelTurn !== undefined);
    if (isFull !== this.isPaused) socket[isFull ? 'pause' : 'resume']();
    this.isPaused = isFull;

    if (this.isClosing) this.waitFor(socket.writableFinished ? 'close' : 'reading');
    else if (this.writer.isBackedUp) this.waitFor('reading', request?.source?.stallMs);
    else if (request === undefined) this.waitFor(reader.hasHeadBegun ? 'head' : 'request');
    else if (!reader.isInBody || reader.isEndless || isFull) this.waitFor('handler');
    else this.waitFor(request.awaitsContinue ? 'handler' : 'upload');

    const input = reader.heldBytes + (request?.body?.heldBytes ?? 0) + (isFull ? READ_BYTES : 0);
    this.isCountingUnsent = socket.writableLength > FREE_BYTES;
    const ahead = request?.isBackedUp ? (request.source?.readAheadBytes ?? 0) : 0;
    this.holdings.holdBytes(this.headBytes + input + socket.writableLength + ahead);
  }

  /** No `drain` follows a short write, and TLS finishes even that later, so it would stay counted. */
  private recount(): void {
    if (this.isCountingUnsent && this.socket.writableLength <= FREE_BYTES) this.advance();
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

  /** A budget has run out, and this connection's client holds the most of it. */
  private evict(cause: FaultCode): void {
    if (this.socket.destroyed) return;
    if (cause === 'TOO_MANY_WAITING') this.server.observer.connectionCut?.('over_buffered');
    const isWaiting = this.request ? !this.request.hasBegun : this.reader.hasHeadBegun;
    if (isWaiting && !this.isClosing) this.reject(cause);
    // A connection may linger so that its caller finds the answer, but only if that holds nothing.
    if (!isWaiting || cause === 'TOO_MANY_CONNECTIONS' || this.writer.isBackedUp) this.cut();
    else this.pace();
  }

  /** Answers what cannot be read as a request, after which the connection is of no use. */
  private reject(code: FaultCode): void {
    const { request } = this;
    this.server.observer.rejected?.(code);
    if (request?.hasBegun && !request.isOver) {
      this.cut();
      return;
    }
    const answer = faultAnswer(code);
    if (!request?.hasBegun) this.writer.writeText(answerHead(answer) + answer.body);
    request?.abandon();
    this.holdings.markIdle();
    this.close(true);
  }

  /** Closing on unread bytes sends a reset, and a caller who is still writing never reads its 429. */
  private close(mayBeWriting = this.reader.isInBody || this.reader.hasHeadBegun): void {
    this.isClosing = true;
    this.cancelTurn?.();
    this.reader = new MessageReader();
    this.forgetRequest();
    this.socket.end(() => (mayBeWriting ? this.pace() : this.cut()));
  }
}
