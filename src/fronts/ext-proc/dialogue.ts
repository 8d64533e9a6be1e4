import type { Claim } from '../../core/budget.ts';
import { GrpcStatus } from '../../core/grpc-status.ts';
import type { FaultCode } from '../../core/observer.ts';
import type { Budgets } from '../../transport/budgets.ts';
import { type MessageListener, MessageSplitter } from '../../transport/grpc/message-splitter.ts';
import { GrpcError } from '../../transport/grpc/messages.ts';
import type { GrpcCall } from '../../transport/grpc/server.ts';
import {
  type Changes,
  decodeRequest,
  encodeReply,
  encodeTimeout,
  type Mode,
  PARTS,
  type Part,
  type ProcessingRequest,
} from './protocol.ts';

/** A body that is still coming or being read after this long may outlast Envoy's timeout, and then fail open. */
const SLOW_READING_MS = 250;
/** Envoy grants more time once for each message, so this must also cover any wait in a queue. */
const MOST_READING_MS = 600_000;

export interface DialogueListener {
  /** Unless `isOwn`, the bytes in it are good only during the call. It must be replied to, in its turn. */
  onPart(part: Part, message: ProcessingRequest, isOwn: boolean): void;
  /** A message was passed over, for its size or for want of memory. */
  onLost(fault: FaultCode): void;
  /** Is called once, when either side has ended the stream. */
  onClosed(): void;
  fail(error: unknown): void;
}

/** One request's stream with Envoy. Envoy sends parts of the request and its response, and each gets one reply. */
export class Dialogue implements MessageListener {
  isClosed = false;
  /** Whom a large message counts against. */
  client = '';
  /** The parts that have yet to be replied to, the oldest first. */
  readonly owed: Part[] = [];
  private readonly splitter = new MessageSplitter(this);
  private claim: Claim | undefined = undefined;
  private slowReading: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly call: GrpcCall,
    private readonly budgets: Budgets,
    private readonly maxMessageBytes: number,
    private readonly listener: DialogueListener,
  ) {
    call.stream.onCancel = () => this.close();
  }

  receive(piece: Buffer, isLast: boolean): void {
    try {
      if (!this.isClosed) this.splitter.push(piece);
    } catch (error) {
      if (error instanceof GrpcError) this.close(error);
      else this.listener.fail(error);
    }
    if (isLast) this.close();
  }

  makeRoom(bytes: number): boolean {
    if (bytes > this.maxMessageBytes) {
      this.listener.onLost('BODY_TOO_LARGE');
      return false;
    }
    this.askForTimeIfSlow();
    this.claim ??= this.budgets.bytes.claim(this.client, () => {
      this.splitter.drop();
      this.listener.onLost('TOO_MANY_WAITING');
    });
    this.claim.resize(bytes);
    return !this.isClosed;
  }

  onMessage(bytes: Buffer, isOwn: boolean): void {
    if (this.isClosed) return;
    this.claim?.resize(0);
    const message = decodeRequest(bytes);
    const part = PARTS.find((name) => message[name]);
    if (part === undefined)
      throw new GrpcError(GrpcStatus.UNIMPLEMENTED, 'a message has no part that is known');
    if (part === 'requestBody') this.askForTimeIfSlow();
    this.owed.push(part);
    this.listener.onPart(part, message, isOwn);
  }

  /** Replies to the oldest part of this side that is owed one. Envoy heeds `mode` only in a reply to headers. */
  reply(side: 'request' | 'response', changes?: Changes, mode?: Mode): void {
    const at = this.owed.findIndex((part) => part.startsWith(side));
    if (at !== -1) this.send(encodeReply(this.owed.splice(at, 1)[0] as Part, changes, mode));
  }

  /** Asks Envoy to wait this long for the next reply. */
  askForTime(ms: number): void {
    this.send(encodeTimeout(ms));
  }

  send(message: Uint8Array): void {
    this.stopTiming();
    if (!this.isClosed) this.call.send(message);
  }

  /** Without an error, Envoy carries on alone. With one, it fails the request, unless it is set to allow that. */
  close(error?: GrpcError): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.stopTiming();
    this.claim?.release();
    this.splitter.drop();
    if (error) this.call.fail(error.status, error.message);
    else this.call.end();
    this.listener.onClosed();
  }

  private askForTimeIfSlow(): void {
    this.slowReading ??= setTimeout(() => this.askForTime(MOST_READING_MS), SLOW_READING_MS);
  }

  private stopTiming(): void {
    clearTimeout(this.slowReading);
    this.slowReading = undefined;
  }
}
