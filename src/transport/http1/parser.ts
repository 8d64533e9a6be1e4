// HTTP/1.1 as RFC 9112 has it. Whatever two servers could read in different ways is refused.
import type { Fields, ResponseHead } from '../../http/fields.ts';
import { MAX_HEADER_KIB } from '../../http/request.ts';
import { NO_BYTES } from '../request-body.ts';

export class MalformedMessage extends Error {
  constructor(
    message: string,
    readonly code: 'BAD_REQUEST' | 'HEADERS_TOO_LARGE' = 'BAD_REQUEST',
  ) {
    super(message);
  }
}

interface Head {
  readonly fields: Fields;
  readonly isLegacy: boolean;
  readonly keepsAlive: boolean;
}

export interface RequestHead extends Head {
  readonly method: string;
  readonly url: string;
}

export interface ParsedResponse extends Head, ResponseHead {}

const NO_WORDS: readonly string[] = [];
const MAX_HEAD_BYTES = MAX_HEADER_KIB * 1024;
const MAX_SIZE_LINE_BYTES = 1024;
const BYTES_PER_STRING = 64;

const TOKEN = "[!#$%&'*+.^_`|~\\w-]+";
const TEXT = '[\\t -~\\x80-\\xff]';
const QUOTED = `"(?:[\\t !#-[\\]-~\\x80-\\xff]|\\\\${TEXT})*"`;
const FIELDS = `(?:${TOKEN}:${TEXT}*\\r\\n)*\\r\\n$`;
// A URI has fewer characters than this, but browsers send `|`, `{` and others unescaped.
const REQUEST = new RegExp(`^(?:\\r\\n)?(${TOKEN}) ([!-~]+) HTTP/1\\.([01])\\r\\n${FIELDS}`);
const RESPONSE = new RegExp(`^HTTP/1\\.([01]) ([1-9]\\d\\d)(?: (${TEXT}*))?\\r\\n${FIELDS}`);
const TRAILERS = new RegExp(`^${FIELDS}`);
const sizeLineWith = (blanks: string): RegExp =>
  new RegExp(
    `^[\\da-fA-F]{1,16}(?:${blanks};${blanks}${TOKEN}(?:${blanks}=${blanks}(?:${TOKEN}|${QUOTED}))?)*\\r\\n$`,
  );
// RFC 9112 allows blanks in a chunk's extensions. A proxy in front of us may read those of a
// request in another way, but we are the first to read a response, and we send its chunks anew.
const REQUEST_SIZE_LINE = sizeLineWith('');
const RESPONSE_SIZE_LINE = sizeLineWith('[\\t ]*');
const KEEP_ALIVE = /\nconnection: *keep-alive *\r/i;
const STRAY_BYTE = /[^\t\r\n -~\x80-\xff]|\r[^\n]|[^\r]\n/;

export function parseRequest(text: string): RequestHead {
  const match = REQUEST.exec(text);
  if (match === null) throw new MalformedMessage('its head is malformed');
  const isLegacy = match[3] === '0';
  const fields = parseFields(text, text.indexOf('\n', 2) + 1);
  const keepsAlive = staysOpen(text, fields, isLegacy);
  return { method: match[1] as string, url: match[2] as string, fields, isLegacy, keepsAlive };
}

export function parseResponse(text: string): ParsedResponse {
  const match = RESPONSE.exec(text);
  if (match === null) throw new MalformedMessage('its head is malformed');
  const isLegacy = match[1] === '0';
  const fields = parseFields(text, text.indexOf('\n') + 1);
  const keepsAlive = staysOpen(text, fields, isLegacy);
  const status = Number(match[2]);
  if (status < 200 && !keepsAlive) throw new MalformedMessage('it ends before its final answer');
  return { status, reason: match[3] ?? '', fields, isLegacy, keepsAlive };
}

function staysOpen(text: string, { connection, framing }: Fields, isLegacy: boolean): boolean {
  if (isLegacy && framing === 'chunked') throw new MalformedMessage('HTTP/1.0 has no chunks');
  return isLegacy
    ? connection.length === 1 && KEEP_ALIVE.test(text)
    : !connection.includes('close');
}

/** The memory that a parsed head takes, with the copy of it that goes upstream. */
export const headBytesOf = (text: string, { names }: Fields): number =>
  2 * text.length + 2 * BYTES_PER_STRING * names.length;

const isBlank = (code: number): boolean => code === 32 || code === 9;

/** Splits lines that the grammar has accepted. */
function parseFields(text: string, start: number): Fields {
  const rawHeaders: string[] = [];
  const names: string[] = [];
  let framing: Fields['framing'];
  let options: string | undefined;
  for (let at = start; at < text.length - 2; ) {
    const colon = text.indexOf(':', at);
    const lineEnd = text.indexOf('\r', colon);
    let from = colon + 1;
    let to = lineEnd;
    while (isBlank(text.charCodeAt(from))) from++;
    while (to > from && isBlank(text.charCodeAt(to - 1))) to--;
    const sentName = text.slice(at, colon);
    const name = sentName.toLowerCase();
    const value = text.slice(from, to);
    rawHeaders.push(sentName, value);
    names.push(name);
    if (name === 'content-length' || name === 'transfer-encoding') {
      if (framing !== undefined) throw new MalformedMessage('it states its length twice');
      // Not the trimmed value: servers disagree about a tab after it.
      framing = framingOf(name, text.slice(from, lineEnd));
    } else if (name === 'connection') {
      options = options === undefined ? value : `${options},${value}`;
    }
    at = lineEnd + 2;
  }
  const connection = options?.toLowerCase().match(/[^\t ,]+/g) ?? NO_WORDS;
  return { rawHeaders, names, framing, connection };
}

function framingOf(name: string, value: string): number | 'chunked' {
  if (name === 'content-length' && /^\d{1,15} *$/.test(value)) return Number(value);
  if (name === 'transfer-encoding' && /^chunked *$/i.test(value)) return 'chunked';
  throw new MalformedMessage(`its ${name} is not accepted`);
}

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
    const trailers = TRAILERS.test(text) ? parseFields(text, 0) : undefined;
    if (!trailers || trailers.framing !== undefined || trailers.connection.length > 0) {
      throw new MalformedMessage('its trailers are malformed');
    }
    this.trailers = trailers;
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
