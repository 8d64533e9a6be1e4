import type { Fields } from '../../http/fields.ts';
import { MAX_HEADER_KIB } from '../../http/request.ts';
import { NO_BYTES } from '../request-body.ts';
import {
  BYTES_PER_STRING,
  MalformedMessage,
  parseTrailers,
  REQUEST_SIZE_LINE,
  RESPONSE_SIZE_LINE,
} from './parser.ts';

const MAX_HEAD_BYTES = MAX_HEADER_KIB * 1024;
const MAX_SIZE_LINE_BYTES = 1024;
const STRAY_BYTE = /[^\t\r\n -~\x80-\xff]|\r[^\n]|[^\r]\n/;

/** Finds the heads and bodies in the bytes of one connection, however they are cut. */
export class MessageReader {
  /** Those of the last body. */
  trailers: Fields | undefined = undefined;
  private bytes = NO_BYTES;
  private at = 0;
  private next: 'head' | 'body' | 'size' | 'chunk' | 'chunk-end' | 'trailers' = 'head';
  /** The bytes that the body or chunk still lacks. */
  private left = 0;
  /** The start of a head or line, and the end of that start. Searching all of it again is quadratic. */
  private partial = '';
  private tail = '';
  private partialPieces = 0;
  private sizeLine = REQUEST_SIZE_LINE;

  get unreadBytes(): number {
    return this.bytes.length - this.at + this.partial.length;
  }

  /** The memory that it takes. An unfinished head is many strings, and is copied when it is whole. */
  get heldBytes(): number {
    return this.bytes.length + 2 * this.partial.length + BYTES_PER_STRING * this.partialPieces;
  }

  /** Some callers send an empty line after a body, which starts nothing. */
  get hasHeadBegun(): boolean {
    return this.unreadBytes > (this.partial === '\r\n' ? 2 : 0);
  }

  /** Whether there are bytes that no read has looked at. */
  get hasFreshBytes(): boolean {
    return this.at < this.bytes.length;
  }

  get isInBody(): boolean {
    return this.next !== 'head';
  }

  /** Whether the body ends only with the connection. */
  get isEndless(): boolean {
    return this.left === Number.POSITIVE_INFINITY;
  }

  add(bytes: Buffer): void {
    const isSpent = this.at === this.bytes.length;
    this.bytes = isSpent ? bytes : Buffer.concat([this.bytes.subarray(this.at), bytes]);
    this.at = 0;
  }

  readHead(): string | undefined {
    const text = this.readFieldLines();
    // No request begins so, because a method has no slash.
    if (text?.startsWith('HTTP/')) this.sizeLine = RESPONSE_SIZE_LINE;
    return text;
  }

  expectBody(framing: number | 'chunked'): void {
    this.trailers = undefined;
    this.left = framing === 'chunked' ? 0 : framing;
    this.next = framing === 'chunked' ? 'size' : framing > 0 ? 'body' : 'head';
  }

  /** The body that has come since the last call, or only the first `mostChunks` chunks of it. */
  readBody(mostChunks = Number.POSITIVE_INFINITY): Buffer {
    if (this.next === 'body') return this.readPiece('head');
    const pieces: Buffer[] = [];
    while (this.next !== 'head' && this.at < this.bytes.length && pieces.length < mostChunks) {
      if (this.next === 'chunk') pieces.push(this.readPiece('chunk-end'));
      else if (this.next === 'trailers') this.readTrailers();
      else this.readChunkLine();
    }
    return pieces.length > 1 ? Buffer.concat(pieces) : (pieces[0] ?? NO_BYTES);
  }

  private readPiece(then: 'head' | 'chunk-end'): Buffer {
    const piece = this.bytes.subarray(this.at, Math.min(this.bytes.length, this.at + this.left));
    this.skip(piece.length);
    this.left -= piece.length;
    if (this.left === 0) this.next = then;
    return piece;
  }

  private readChunkLine(): void {
    const line = this.readUntil('\r\n', MAX_SIZE_LINE_BYTES, 12);
    if (line === undefined) return;
    if (this.next === 'chunk-end') {
      if (line !== '\r\n') throw new MalformedMessage('a chunk is longer than its size');
      this.next = 'size';
      return;
    }
    this.left = this.sizeLine.test(line) ? Number.parseInt(line, 16) : Number.NaN;
    if (!Number.isSafeInteger(this.left)) throw new MalformedMessage('a chunk size is malformed');
    this.next = this.left > 0 ? 'chunk' : 'trailers';
    // With no trailers, this line's end is half of the blank line.
    if (this.left === 0) this.tail = '\r\n';
  }

  private readTrailers(): void {
    const text = this.readFieldLines();
    if (text === undefined) return;
    this.trailers = parseTrailers(text);
    this.next = 'head';
  }

  private readFieldLines(): string | undefined {
    return this.readUntil('\r\n\r\n', MAX_HEAD_BYTES, 2048);
  }

  /** The text up to and with `end`, once that has come. It decodes `step` bytes at a time. */
  private readUntil(end: string, maxBytes: number, step: number): string | undefined {
    while (this.at < this.bytes.length) {
      const piece = this.bytes.toString('latin1', this.at, this.at + step);
      const fresh = this.tail + piece;
      const found = fresh.indexOf(end);
      const taken = found === -1 ? piece : piece.slice(0, found + end.length - this.tail.length);
      const text = this.partial + taken;
      this.skip(taken.length);
      if (text.length > maxBytes) {
        const code = this.next === 'head' ? 'HEADERS_TOO_LARGE' : 'BAD_REQUEST';
        throw new MalformedMessage(`a head or line passes ${maxBytes} bytes`, code);
      }
      this.partial = found === -1 ? text : '';
      this.partialPieces = found === -1 ? this.partialPieces + 1 : 0;
      this.tail = found === -1 ? fresh.slice(-3) : '';
      if (found !== -1) return text;
      // Its end may never come, as from a caller who speaks TLS.
      if (STRAY_BYTE.test(fresh)) throw new MalformedMessage('it has a stray byte');
    }
    return undefined;
  }

  private skip(count: number): void {
    this.at += count;
    if (this.at < this.bytes.length) return;
    // An idle connection keeps no bytes alive.
    this.bytes = NO_BYTES;
    this.at = 0;
  }
}
