import { GrpcStatus } from '../../core/grpc-status.ts';
import { GrpcError, PREFIX_BYTES } from './messages.ts';

export interface MessageListener {
  /** Gives whether there is room for a message that has begun to come. If not, it is passed over. */
  makeRoom(bytes: number): boolean;
  /** Unless `isOwn`, the message is good only during the call. */
  onMessage(message: Buffer, isOwn: boolean): void;
}

/** Finds the messages in the pieces of a streaming call. */
export class MessageSplitter {
  private prefix: number[] = [];
  /** The message that is being put together, unless it is passed over. */
  private message: Buffer | undefined = undefined;
  private left = 0;

  constructor(private readonly listener: MessageListener) {}

  push(piece: Buffer): void {
    for (let at = 0; at < piece.length; )
      at = this.left > 0 ? this.readRest(piece, at) : this.readStart(piece, at);
  }

  /** Frees the message that has begun, and passes over the rest of it. */
  drop(): void {
    this.message = undefined;
  }

  private readStart(piece: Buffer, from: number): number {
    const { prefix, listener } = this;
    let at = from;
    while (prefix.length < PREFIX_BYTES && at < piece.length) prefix.push(piece[at++] as number);
    if (prefix.length < PREFIX_BYTES) return at;
    this.prefix = [];
    if (prefix[0] !== 0)
      throw new GrpcError(
        GrpcStatus.UNIMPLEMENTED,
        'a message must be plain gRPC, with no compression',
      );
    const length = prefix.reduce((sum, byte) => sum * 256 + byte);
    if (at + length <= piece.length) {
      listener.onMessage(piece.subarray(at, at + length), false);
      return at + length;
    }
    this.left = length;
    this.message = listener.makeRoom(length) ? Buffer.allocUnsafe(length) : undefined;
    return at;
  }

  private readRest(piece: Buffer, at: number): number {
    const { message } = this;
    const end = Math.min(piece.length, at + this.left);
    if (message) piece.copy(message, message.length - this.left, at, end);
    this.left -= end - at;
    if (this.left === 0 && message) {
      this.message = undefined;
      this.listener.onMessage(message, true);
    }
    return end;
  }
}
