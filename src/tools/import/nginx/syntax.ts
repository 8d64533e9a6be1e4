import { type Directive, refuse } from './directive.ts';

export const MAX_NESTING = 32;

const ESCAPES: Record<string, string> = { t: '\t', r: '\r', n: '\n' };
// Lua's strings and comments may hold braces.
const LUA_TOKEN =
  /(?:--)?\[(=*)\[.*?(?:\]\1\]|$)|--[^\n]*|"(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|[{}]/gs;

/** Reads the directives of one file. It splits words as nginx does. */
export function parseNginx(file: string, text: string): Directive[] {
  return new Reader(file, text.replace(/\r\n?/g, '\n')).block(0);
}

class Reader {
  private at = 0;
  private line = 1;

  constructor(
    private readonly file: string,
    private readonly text: string,
  ) {}

  get place(): string {
    return `${this.file}:${this.line}`;
  }

  block(depth: number, opener?: Directive): Directive[] {
    if (depth > MAX_NESTING) refuse(this, `it is nested more than ${MAX_NESTING} levels deep`);
    const directives: Directive[] = [];
    for (let next = this.peek(); next !== '}'; next = this.peek()) {
      if (next !== undefined) directives.push(this.directive(depth));
      else if (opener) refuse(opener, `the { of this ${opener.name} is never closed`);
      else return directives;
    }
    if (!opener) refuse(this, 'this } closes nothing');
    this.at++;
    return directives;
  }

  private directive(depth: number): Directive {
    const { place } = this;
    const words: string[] = [];
    const lineStarts: string[] = [];
    for (let { line } = this; !/[;{}]/.test(this.peek() ?? '}'); line = this.line) {
      const isLineStart = this.line > line && !/["']/.test(this.text[this.at] as string);
      words.push(this.word());
      if (isLineStart) lineStarts.push(words.at(-1) as string);
    }
    const end = this.text[this.at++];
    const [name, ...args] = words;
    if (name === undefined) {
      const isTemplate = /[{%]/.test(this.text[this.at] ?? '') || this.text[this.at - 2] === '{';
      refuse(
        this,
        `unexpected ${end}${isTemplate ? ': if this is a template, render it first' : ''}`,
      );
    }
    const directive = { name, args, place, lineStarts };
    if (name.startsWith('```')) refuse(directive, 'remove the ``` lines');
    if (end === ';') return directive;
    if (end !== '{') refuse(directive, `${name.slice(0, 40)} does not end in ;`);
    if (name.endsWith('_by_lua_block')) return { ...directive, args: [this.lua(directive)] };
    return { ...directive, block: this.block(depth + 1, directive) };
  }

  /** The next character that is neither space nor comment. */
  private peek(): string | undefined {
    for (let isComment = false; this.at < this.text.length; this.at++) {
      const char = this.text[this.at] as string;
      if (char === '\n') this.line++;
      if (char === '\n' || char === '#') isComment = char === '#';
      else if (!isComment && char !== ' ' && char !== '\t') return char;
    }
    return undefined;
  }

  private word(): string {
    const { text } = this;
    const quote = /["']/.test(text[this.at] as string) ? text[this.at] : undefined;
    const start = this.at + (quote ? 1 : 0);
    let end = start;
    for (; end < text.length; end++) {
      const char = text[end] as string;
      if (char === '\\' || (char === '$' && text[end + 1] === '{')) end++;
      else if (quote ? char === quote : ' \t\n;{'.includes(char)) break;
    }
    if (quote && end >= text.length) refuse(this, `this ${quote} is never closed`);
    const word = text.slice(start, end);
    if (!quote && word.includes('\u00a0')) {
      refuse(this, 'the file has no-break spaces: replace them with plain ones');
    }
    this.moveTo(end + (quote ? 1 : 0));
    return word.replace(/\\(["'\\trn])/g, (_, char: string) => ESCAPES[char] ?? char);
  }

  private lua(opener: Directive): string {
    const code = this.text.slice(this.at);
    let depth = 1;
    for (const { 0: token, index } of code.matchAll(LUA_TOKEN)) {
      if (token === '{') depth++;
      if (token !== '}' || --depth > 0) continue;
      this.moveTo(this.at + index + 1);
      return code.slice(0, index);
    }
    return refuse(opener, `the { of this ${opener.name} is never closed`);
  }

  private moveTo(end: number): void {
    for (; this.at < end; this.at++) if (this.text[this.at] === '\n') this.line++;
  }
}
