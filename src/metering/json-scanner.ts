import { MAX_JSON_DEPTH } from '../http/request.ts';
import { NO_BYTES } from '../transport/request-body.ts';
import { latin1Of } from './short-text.ts';

const MAX_KEY_LENGTH = 1024;
const MAX_WORD_LENGTH = 1024;

export class JsonError extends Error {}

/** A piece of a string or a key, still escaped. It is good only during the call. */
export interface StringPiece {
  bytes: Buffer;
  start: number;
  end: number;
  isFirst: boolean;
  isLast: boolean;
  isKey: boolean;
}

/** `path` has the keys that lead to a value. Lists add nothing to it. It is good only during the call. */
export interface JsonVisitor {
  /** How many characters of the value here to keep. With 0, `value` is not called. */
  wants(path: readonly string[]): number;
  /** A string or a number as text, `''` for an object or null, and undefined for one that is too long. */
  value(path: readonly string[], text: string | undefined): void;
  /** Each piece of each string and key, whether it is wanted or not. */
  string?(path: readonly string[], piece: StringPiece): void;
  /** Each number or other bare word. */
  word?(path: readonly string[]): void;
  /** Where each value lies in all the bytes so far. `depth` counts the objects and lists around it. */
  span?(
    path: readonly string[],
    depth: number,
    start: number,
    end: number,
    isObject: boolean,
  ): void;
}

/**
 * What `wants` gives if it wants neither a value nor any within it. Unless the visitor has `string`,
 * it then hears nothing of the inside, which is only checked and so is read far quicker.
 */
export const NOTHING_WITHIN = -1;

// A character of UTF-16 takes up to this many bytes of UTF-8.
const MOST_BYTES = 3;
const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];
const IN_WORD = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(/[\w.+-]/.test(String.fromCharCode(byte))),
);
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COLON = 0x3a;
const COMMA = 0x2c;
const OPEN_LIST = 0x5b;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;
// A string that goes on for longer than this is searched by native code.
const SHORT_STRING_BYTES = 48;

// What comes next. These are numbers, since they are compared for every mark.
const A_VALUE = 0;
const A_KEY = 1;
const A_COLON = 2;
const A_COMMA = 3;
// The token that the last piece ended in.
const NO_TOKEN = 0;
const A_WORD = 1;
const A_STRING = 2;
const AN_ESCAPE = 3;

/**
 * Goes through JSON as it arrives, and keeps only what is asked for. Unlike JSON.parse it reports
 * every occurrence of a repeated key. It takes several values in a row, and bare words such as NaN.
 */
export class JsonScanner {
  private readonly path: string[] = [];
  /** How many objects and lists are open, and the closing bracket of each. */
  private depth = 0;
  private readonly closers: number[] = [0];
  /** The depth of the open object or list within which nothing is wanted, or else 0. */
  private ignoredAt = 0;
  private expected = A_VALUE;
  private within = NO_TOKEN;
  private wordLength = 0;
  /** It has one character for each byte, until it is whole. */
  private kept = '';
  private room = 0;
  private readonly piece: StringPiece = {
    bytes: NO_BYTES,
    start: 0,
    end: 0,
    isFirst: true,
    isLast: false,
    isKey: false,
  };
  /** What the visitor wants of the values under each open key. A list's entries share one answer. */
  private readonly wanted: (number | undefined)[] = [];
  /** How many bytes came before the present piece, and where the open value at each depth began. */
  private offset = 0;
  private readonly starts: number[] = [];

  constructor(private readonly visitor: JsonVisitor) {}

  push(bytes: Buffer): void {
    const { length } = bytes;
    this.piece.bytes = bytes;
    let at = 0;
    if (this.within === A_WORD) at = this.readWord(bytes, 0);
    else if (this.within !== NO_TOKEN && length > 0) at = this.readString(bytes, 0);
    while (at < length) {
      const byte = bytes[at] as number;
      const { expected } = this;
      if (byte === QUOTE && expected <= A_KEY) {
        if (this.ignoredAt === 0) this.begin(at);
        at = this.readString(bytes, at + 1);
      } else if (byte === COLON && expected === A_COLON) {
        this.expected = A_VALUE;
        at++;
      } else if (byte === COMMA && expected === A_COMMA) {
        this.expected = this.closers[this.depth] === CLOSE_OBJECT ? A_KEY : A_VALUE;
        at++;
      } else if (byte <= 32 && byte >= 9) {
        at++;
      } else {
        at = this.readOther(bytes, at);
      }
    }
    this.offset += length;
  }

  end(): void {
    if (this.within === A_WORD) this.push(Buffer.from(' '));
    if (this.within !== NO_TOKEN || this.depth > 0) throw new JsonError('it is cut short');
  }

  /** Reads a bracket or a word. */
  private readOther(bytes: Buffer, at: number): number {
    const { expected, depth } = this;
    const byte = bytes[at] as number;
    const mayClose = expected === A_COMMA || expected === (byte === CLOSE_OBJECT ? A_KEY : A_VALUE);
    if (depth > 0 && byte === this.closers[depth] && mayClose) {
      this.close(byte === CLOSE_OBJECT, at + 1);
      return at + 1;
    }
    if (this.offset + at < BYTE_ORDER_MARK.length && BYTE_ORDER_MARK.includes(byte)) return at + 1;
    if (expected !== A_VALUE) throw new JsonError('it is malformed');
    if (this.ignoredAt === 0) this.begin(at);
    if (byte !== OPEN_OBJECT && byte !== OPEN_LIST) return this.readWord(bytes, at);
    this.open(byte === OPEN_OBJECT);
    return at + 1;
  }

  /** Notes the start of a key or a value, and how much of it to keep. */
  private begin(at: number): void {
    this.kept = '';
    this.piece.isFirst = true;
    if (this.expected === A_KEY) {
      this.room = MAX_KEY_LENGTH;
      return;
    }
    const { wanted, path } = this;
    const isRuledOut = path.length > 0 && wanted[path.length - 1] === NOTHING_WITHIN;
    wanted[path.length] ??= isRuledOut ? NOTHING_WITHIN : this.visitor.wants(path);
    this.room = wanted[path.length] as number;
    this.starts[this.depth] = this.offset + at;
  }

  private open(isObject: boolean): void {
    if (++this.depth > MAX_JSON_DEPTH) throw new JsonError('it is nested too deeply');
    this.closers[this.depth] = isObject ? CLOSE_OBJECT : CLOSE_LIST;
    if (isObject) this.expected = A_KEY;
    if (this.ignoredAt > 0) return;
    if (this.room === NOTHING_WITHIN && this.visitor.string === undefined) {
      this.ignoredAt = this.depth;
    } else if (isObject) {
      if (this.room > 0) this.visitor.value(this.path, '');
      this.path.push('');
    }
  }

  private close(isObject: boolean, end: number): void {
    if (this.ignoredAt === this.depth) this.ignoredAt = 0;
    else if (this.ignoredAt === 0 && isObject) this.path.pop();
    this.depth--;
    this.afterValue(end, isObject);
  }

  private readWord(bytes: Buffer, start: number): number {
    let end = start;
    while (end < bytes.length && IN_WORD[bytes[end] as number] === 1) end++;
    const length = end - start + (this.within === A_WORD ? this.wordLength : 0);
    const isHeard = this.ignoredAt === 0;
    if (isHeard && this.room > 0 && length <= MAX_WORD_LENGTH)
      this.kept += latin1Of(bytes, start, end);
    if (end === bytes.length) {
      this.within = A_WORD;
      this.wordLength = length;
      return end;
    }
    if (length === 0 || length > MAX_WORD_LENGTH) throw new JsonError('it is malformed');
    this.within = NO_TOKEN;
    if (isHeard) this.reportWord();
    this.afterValue(end, false);
    return end;
  }

  private reportWord(): void {
    const { kept, path, visitor } = this;
    visitor.word?.(path);
    if (this.room <= 0) return;
    // Servers read 1, 1.0 and 1e0 as one number.
    const number = Number(kept);
    visitor.value(path, Number.isSafeInteger(number) ? `${number}` : kept === 'null' ? '' : kept);
  }

  private readString(bytes: Buffer, start: number): number {
    const from = this.within === AN_ESCAPE ? start + 1 : start;
    let quote = nextQuote(bytes, from);
    while (quote !== -1 && isEscaped(bytes, from, quote)) quote = nextQuote(bytes, quote + 1);
    const isLast = quote !== -1;
    const end = isLast ? quote : bytes.length;
    if (this.ignoredAt === 0) this.reportString(start, end, isLast);
    if (!isLast) {
      this.within = isEscaped(bytes, from, end) ? AN_ESCAPE : A_STRING;
      return end;
    }
    this.within = NO_TOKEN;
    if (this.expected === A_KEY) this.expected = A_COLON;
    else this.afterValue(end + 1, false);
    return end + 1;
  }

  private reportString(start: number, end: number, isLast: boolean): void {
    const { piece, path, room, visitor } = this;
    piece.start = start;
    piece.end = end;
    piece.isLast = isLast;
    piece.isKey = this.expected === A_KEY;
    visitor.string?.(path, piece);
    piece.isFirst = false;
    if (room <= 0) return;
    if (this.kept.length <= MOST_BYTES * room) this.kept += latin1Of(piece.bytes, start, end);
    if (!isLast) return;
    const { kept } = this;
    const text = isPlain(kept) && kept.length <= room ? kept : decoded(kept, room);
    if (piece.isKey) {
      path[path.length - 1] = text ?? '';
      this.wanted[path.length] = undefined;
    } else {
      visitor.value(path, text);
    }
  }

  private afterValue(end: number, isObject: boolean): void {
    const { depth } = this;
    if (this.ignoredAt === 0)
      this.visitor.span?.(
        this.path,
        depth,
        this.starts[depth] as number,
        this.offset + end,
        isObject,
      );
    this.expected = depth > 0 ? A_COMMA : A_VALUE;
  }
}

function nextQuote(bytes: Buffer, from: number): number {
  const end = Math.min(bytes.length, from + SHORT_STRING_BYTES);
  for (let at = from; at < end; at++) if (bytes[at] === QUOTE) return at;
  return bytes.indexOf(QUOTE, end);
}

/** Whether an odd number of backslashes, none of them before `from`, stands before `at`. */
function isEscaped(bytes: Buffer, from: number, at: number): boolean {
  let first = at;
  while (first > from && bytes[first - 1] === BACKSLASH) first--;
  return (at - first) % 2 === 1;
}

/** Whether it has neither an escape nor a byte beyond ASCII. Most keys are so short that a loop is the quickest test. */
function isPlain(text: string): boolean {
  for (let i = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    if (code === BACKSLASH || code > 0x7f) return false;
  }
  return true;
}

/** Undefined if it has more than `most` characters. */
function decoded(sent: string, most: number): string | undefined {
  const text = Buffer.from(sent, 'latin1').toString();
  if (text.length > most) return undefined;
  try {
    return text.includes('\\') ? JSON.parse(`"${text}"`) : text;
  } catch {
    throw new JsonError('a string is malformed');
  }
}
