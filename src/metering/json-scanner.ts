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

// A character of UTF-16 takes up to this many bytes of UTF-8.
const MOST_BYTES = 3;
const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];
const IN_WORD = Uint8Array.from({ length: 256 }, (_, byte) =>
  Number(/[\w.+-]/.test(String.fromCharCode(byte))),
);
const [QUOTE, BACKSLASH] = [0x22, 0x5c];
// A string that goes on for longer than this is searched by native code.
const SHORT_STRING_BYTES = 24;

/**
 * Goes through JSON as it arrives, and keeps only what is asked for. Unlike JSON.parse it reports
 * every occurrence of a repeated key. It takes several values in a row, and bare words such as NaN.
 */
export class JsonScanner {
  private readonly path: string[] = [];
  /** The closing bracket of each open object and list. */
  private readonly closers: string[] = [];
  private expected: 'value' | 'key' | 'colon' | 'comma' = 'value';
  private within: 'string' | 'escape' | 'word' | undefined = undefined;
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
    this.piece.bytes = bytes;
    for (let at = 0; at < bytes.length; ) {
      const byte = bytes[at] as number;
      if (this.within === 'word') at = this.readWord(bytes, at);
      else if (this.within) at = this.readString(bytes, at);
      else if (byte <= 32 && byte >= 9) at++;
      else if (this.offset + at < BYTE_ORDER_MARK.length && BYTE_ORDER_MARK.includes(byte)) at++;
      else at = this.readMark(String.fromCharCode(byte), at);
    }
    this.offset += bytes.length;
  }

  end(): void {
    if (this.within === 'word') this.push(Buffer.from(' '));
    if (this.within || this.closers.length > 0) throw new JsonError('it is cut short');
  }

  private readMark(mark: string, at: number): number {
    const { expected, closers, path } = this;
    if (expected === 'value') this.starts[closers.length] = this.offset + at;
    if (mark === '"' && (expected === 'key' || expected === 'value')) {
      this.begin('string');
    } else if (mark === ':' && expected === 'colon') {
      this.expected = 'value';
    } else if (mark === ',' && expected === 'comma') {
      this.expected = closers[closers.length - 1] === '}' ? 'key' : 'value';
    } else if (
      mark === closers[closers.length - 1] &&
      (expected === 'comma' || expected === (mark === '}' ? 'key' : 'value'))
    ) {
      if (closers.pop() === '}') path.pop();
      this.afterValue(at + 1, mark === '}');
    } else if (expected !== 'value') {
      throw new JsonError('it is malformed');
    } else if (mark === '{' || mark === '[') {
      this.open(mark);
    } else {
      this.begin('word');
      return at;
    }
    return at + 1;
  }

  private open(mark: '{' | '['): void {
    const { closers, path, visitor } = this;
    if (closers.push(mark === '{' ? '}' : ']') > MAX_JSON_DEPTH)
      throw new JsonError('it is nested too deeply');
    if (mark === '[') return;
    if (this.wants() > 0) visitor.value(path, '');
    path.push('');
    this.expected = 'key';
  }

  private begin(kind: 'string' | 'word'): void {
    this.within = kind;
    this.kept = '';
    this.piece.isFirst = true;
    if (kind === 'word') this.room = MAX_WORD_LENGTH;
    else this.room = this.expected === 'key' ? MAX_KEY_LENGTH : this.wants();
  }

  private keep(bytes: Buffer, start: number, end: number): void {
    if (this.room > 0 && this.kept.length <= MOST_BYTES * this.room)
      this.kept += latin1Of(bytes, start, end);
  }

  private readWord(bytes: Buffer, at: number): number {
    let end = at;
    while (end < bytes.length && IN_WORD[bytes[end] as number]) end++;
    this.keep(bytes, at, end);
    if (end === bytes.length) return end;
    const { kept, path, visitor } = this;
    if (kept === '' || kept.length > this.room) throw new JsonError('it is malformed');
    visitor.word?.(path);
    if (this.wants() > 0) {
      // Servers read 1, 1.0 and 1e0 as one number.
      const number = Number(kept);
      visitor.value(path, Number.isSafeInteger(number) ? `${number}` : kept === 'null' ? '' : kept);
    }
    this.afterValue(end);
    return end;
  }

  private readString(bytes: Buffer, start: number): number {
    const { piece } = this;
    const from = this.within === 'escape' ? start + 1 : start;
    let stop = nextQuote(bytes, from);
    while (stop !== -1 && isEscaped(bytes, from, stop)) stop = nextQuote(bytes, stop + 1);
    piece.isLast = stop !== -1;
    this.within = !piece.isLast && isEscaped(bytes, from, bytes.length) ? 'escape' : 'string';
    piece.start = start;
    piece.end = piece.isLast ? stop : bytes.length;
    piece.isKey = this.expected === 'key';
    this.keep(bytes, start, piece.end);
    this.visitor.string?.(this.path, piece);
    piece.isFirst = false;
    if (piece.isLast) this.endString(stop + 1);
    return piece.end + 1;
  }

  private endString(end: number): void {
    const { kept, room, path } = this;
    const text = isPlain(kept) && kept.length <= room ? kept : decoded(kept, room);
    if (this.expected === 'key') {
      path[path.length - 1] = text ?? '';
      this.wanted[path.length] = undefined;
      this.within = undefined;
      this.expected = 'colon';
      return;
    }
    if (room > 0) this.visitor.value(path, text);
    this.afterValue(end);
  }

  private wants(): number {
    const { wanted, path } = this;
    wanted[path.length] ??= this.visitor.wants(path);
    return wanted[path.length] as number;
  }

  private afterValue(end: number, isObject = false): void {
    const depth = this.closers.length;
    this.visitor.span?.(
      this.path,
      depth,
      this.starts[depth] as number,
      this.offset + end,
      isObject,
    );
    this.within = undefined;
    this.expected = this.closers.length > 0 ? 'comma' : 'value';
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
