import { MAX_JSON_DEPTH } from '../http/request.ts';

const MAX_KEY_LENGTH = 1024;
const MAX_WORD_LENGTH = 1024;

export class JsonError extends Error {}

/** `path` has the keys that lead to a value. Lists add nothing to it. It is good only during the call. */
export interface JsonVisitor {
  /** How many characters of the value here to keep. With 0, `value` is not called. */
  wants(path: readonly string[]): number;
  /** A string or a number as text, `''` for an object or null, and undefined for one that is too long. */
  value(path: readonly string[], text: string | undefined): void;
  /** Each piece of each string and key, still escaped, whether it is wanted or not. */
  text?(path: readonly string[], piece: string, isFirst: boolean, isKey: boolean): void;
  /** Each number or other bare word. */
  word?(path: readonly string[]): void;
  /** Where each value lies in all the text so far. `depth` counts the objects and lists around it. */
  span?(
    path: readonly string[],
    depth: number,
    start: number,
    end: number,
    isObject: boolean,
  ): void;
}

const STRING_END = /["\\]/g;
const WORD = /[\w.+-]*/y;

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
  private kept = '';
  private room = 0;
  private isFirstPiece = false;
  /** What the visitor wants of the values under each open key. A list's entries share one answer. */
  private readonly wanted: (number | undefined)[] = [];
  /** How much text came before the present piece, and where the open value at each depth began. */
  private offset = 0;
  private readonly starts: number[] = [];

  constructor(private readonly visitor: JsonVisitor) {}

  push(text: string): void {
    for (let at = 0; at < text.length; ) {
      if (this.within === 'word') at = this.readWord(text, at);
      else if (this.within) at = this.readString(text, at);
      else if (text.charCodeAt(at) <= 32 && text.charCodeAt(at) >= 9) at++;
      else at = this.readMark(text, at);
    }
    this.offset += text.length;
  }

  end(): void {
    this.push(' ');
    if (this.within || this.closers.length > 0) throw new JsonError('it is cut short');
  }

  private readMark(text: string, at: number): number {
    const { expected, closers, path } = this;
    const mark = text[at];
    if (expected === 'value') this.starts[closers.length] = this.offset + at;
    if (mark === '"' && (expected === 'key' || expected === 'value')) {
      this.begin('string');
    } else if (mark === ':' && expected === 'colon') {
      this.expected = 'value';
    } else if (mark === ',' && expected === 'comma') {
      this.expected = closers.at(-1) === '}' ? 'key' : 'value';
    } else if (
      mark === closers.at(-1) &&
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
    this.isFirstPiece = true;
    if (kind === 'word') this.room = MAX_WORD_LENGTH;
    else this.room = this.expected === 'key' ? MAX_KEY_LENGTH : this.wants();
  }

  private keep(piece: string): void {
    if (this.kept.length <= this.room && this.room > 0) this.kept += piece;
  }

  private readWord(text: string, at: number): number {
    WORD.lastIndex = at;
    WORD.test(text);
    const end = WORD.lastIndex;
    this.keep(text.slice(at, end));
    if (end === text.length) return end;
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

  private readString(text: string, start: number): number {
    let end = this.within === 'escape' ? start + 1 : start;
    this.within = 'string';
    for (STRING_END.lastIndex = end; ; STRING_END.lastIndex++) {
      end = STRING_END.test(text) ? STRING_END.lastIndex - 1 : text.length;
      if (text[end] !== '\\') break;
      if (end === text.length - 1) this.within = 'escape';
    }
    const piece = text.slice(start, end);
    this.keep(piece);
    this.visitor.text?.(this.path, piece, this.isFirstPiece, this.expected === 'key');
    this.isFirstPiece = false;
    if (end < text.length) this.endString(end + 1);
    return end + 1;
  }

  private endString(end: number): void {
    const { kept, room, path } = this;
    const text = kept.length > room ? undefined : unescaped(kept);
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

function unescaped(text: string): string {
  try {
    return text.includes('\\') ? JSON.parse(`"${text}"`) : text;
  } catch {
    throw new JsonError('a string is malformed');
  }
}
