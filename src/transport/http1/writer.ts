import type { Socket } from 'node:net';
import { freeBytes, isWorthFreeing } from '../free-bytes.ts';

// Up to here, copying a body into its head's string is quicker than a write of several parts.
const SMALL_BODY_BYTES = 2048;

/** Header lines, from names and values in turn. None of them may hold a line break. */
export function linesOf(headers: readonly string[]): string {
  let lines = '';
  for (let i = 0; i < headers.length; i += 2) lines += `${headers[i]}: ${headers[i + 1]}\r\n`;
  return lines;
}

export function framingLine(framing: number | 'chunked' | undefined): string {
  if (framing === undefined) return '';
  return framing === 'chunked'
    ? 'transfer-encoding: chunked\r\n'
    : `content-length: ${framing}\r\n`;
}

/** Writes messages to one socket. A head waits for the first piece of its body, and goes with it. */
export class MessageWriter {
  private head = '';
  private isChunked = false;
  private isAhead = false;

  constructor(
    private readonly socket: Socket,
    /** Called when a large piece has left the socket's buffer. */
    private readonly onSent?: () => void,
  ) {}

  /** Whether the other side is behind in reading. The socket's `drain` event says when it is not. */
  get isBackedUp(): boolean {
    return this.socket.writableLength >= this.socket.writableHighWaterMark;
  }

  begin(head: string, isChunked: boolean): void {
    this.head = head;
    this.isChunked = isChunked;
  }

  /** With `isGiven`, nobody else holds the piece, so it is freed once it has been sent. */
  write(piece: Buffer, isLast: boolean, isGiven: boolean, trailers: readonly string[] = []): void {
    let before = this.head;
    let after = '';
    this.head = '';
    if (this.isChunked && piece.length > 0) {
      before += `${piece.length.toString(16)}\r\n`;
      after = '\r\n';
    }
    if (this.isChunked && isLast) after += `0\r\n${linesOf(trailers)}\r\n`;
    if (piece.length <= SMALL_BODY_BYTES) {
      this.writeText(before + piece.toString('latin1') + after);
      return;
    }
    this.socket.cork();
    this.writeText(before);
    this.socket.write(piece, isGiven && isWorthFreeing(piece) ? this.freeing(piece) : this.onSent);
    this.writeText(after);
    this.socket.uncork();
  }

  writeText(text: string): void {
    if (text === '') return;
    this.socket.write(
      this.isAhead ? text.slice(1) : text,
      'latin1',
      text.length + this.socket.writableLength > SMALL_BODY_BYTES ? this.onSent : undefined,
    );
    this.isAhead = false;
  }

  /** Sends the letter that every response starts with, before the rest is known. */
  startResponseEarly(): void {
    this.writeText('H');
    this.isAhead = true;
  }

  /** Sends a leading zero of the next chunk's size, if there are chunks. */
  startChunkEarly(): void {
    if (this.isChunked) this.writeText('0');
  }

  private freeing(piece: Buffer): (error?: Error | null) => void {
    return (error) => {
      if (!error) freeBytes(piece);
      this.onSent?.();
    };
  }
}
