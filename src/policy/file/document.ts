import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  Composer,
  type CST,
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  type Pair,
  Parser,
  visit,
  type YAMLError,
} from 'yaml';
import { type Path, type PathProblem, SetupError } from './problems.ts';

const MAX_NESTING = 32;
const MAX_ALIASES = 10_000;
const LEXEMES_IN_A_TURN = 2000;

const HINTS: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  RESOURCE_EXHAUSTION: `it is nested more than ${MAX_NESTING} levels deep`,
};
const STRAYS: [RegExp, string][] = [
  [/\u00a0/, 'the file has no-break spaces: replace them with plain ones'],
  [/^```/m, 'remove the ``` lines'],
];
const GENERAL_HINT = 'check the indentation, and put quotes round a value that holds : { [ or *';

/** A parsed YAML file that can say on which line each of its keys stands. */
export class YamlFile {
  readonly value: unknown;
  private readonly name: string;
  private readonly lines: LineCounter;
  private readonly document: Document;
  private readonly pairs = new Map<unknown, Map<string, Pair>>();

  /** Throws a SetupError if the text is not well-formed. Requests get their turns meanwhile. */
  static async parse(name: string, written: string): Promise<YamlFile> {
    const text = written.replace(/\r\n?/g, '\n');
    const lines = new LineCounter();
    const parser = new Parser(lines.addNewLine);
    const tokens: CST.Token[] = [];
    let count = 0;
    lines.addNewLine(0);
    for (const lexeme of new Lexer().lex(text)) {
      for (const token of parser.next(lexeme)) tokens.push(token);
      if (++count % LEXEMES_IN_A_TURN === 0) await nextTurn();
    }
    tokens.push(...parser.end());
    // The library's own check for repeated keys is quadratic.
    const composer = new Composer({ merge: true, uniqueKeys: false, logLevel: 'error' });
    const [document, second] = composer.compose(tokens, true, text.length);
    if (second) {
      const { line } = lines.linePos(second.range[0]);
      throw new SetupError([
        `${name}:${line}: a policy is one YAML document: remove the second ---`,
      ]);
    }
    await nextTurn();
    return new YamlFile(name, text, lines, document as Document);
  }

  private constructor(name: string, text: string, lines: LineCounter, document: Document) {
    this.name = name;
    this.lines = lines;
    this.document = document;
    const [error] = document.errors;
    // What follows a syntax error is mostly its echoes.
    if (error) {
      const hint = STRAYS.find(([stray]) => stray.test(text))?.[1] ?? GENERAL_HINT;
      const message = HINTS[error.code] ?? `${error.message}: ${hint}`;
      throw new SetupError([`${this.placeOf(error.pos[0])}: ${message}`]);
    }
    this.checkShape();
    try {
      this.value = this.document.toJS({ maxAliasCount: MAX_ALIASES });
    } catch (error) {
      throw new SetupError([`${name}: ${(error as Error).message}`]);
    }
  }

  /** Says where each problem is, in the order of the file. */
  describe(problems: readonly PathProblem[]): string[] {
    return problems
      .map(({ path, message }) => ({ ...this.locate(path), message }))
      .sort((a, b) => a.offset - b.offset)
      .map(({ offset, key, message }) =>
        [this.placeOf(offset), masked(key, message), message].filter(Boolean).join(': '),
      );
  }

  /** Follows a path as far as the file has it. */
  private locate(path: Path): { offset: number; key: string } {
    let node: unknown = this.document.contents;
    let offset = startOf(node);
    let key = '';
    for (const step of path) {
      if (typeof step === 'number') {
        // One entry may be written without its list.
        if (!isSeq(node)) continue;
        node = node.items[step];
        offset = isNode(node) ? startOf(node) : offset;
        key += `[${step}]`;
      } else {
        const pair = isMap(node) ? this.pairs.get(node)?.get(String(step)) : undefined;
        node = pair?.value;
        offset = pair ? startOf(pair.key) : offset;
        key += `${key && '.'}${String(step)}`;
      }
    }
    return { offset, key };
  }

  private checkShape(): void {
    const problems: string[] = [];
    const report = (node: unknown, message: string): void => {
      problems.push(`${this.placeOf(startOf(node))}: ${message}`);
    };
    const anchors = new Set<string>();
    visit(this.document, {
      Collection: (_, collection, ancestors) => {
        if (ancestors.filter(isNode).length > MAX_NESTING) {
          report(collection, HINTS.RESOURCE_EXHAUSTION as string);
          return visit.BREAK;
        }
        if (collection.anchor) anchors.add(collection.anchor);
        const seen = new Map<string, Pair>();
        this.pairs.set(collection, seen);
        for (const pair of isMap(collection) ? collection.items : []) {
          const key = keyOf(pair);
          if (seen.has(key)) report(pair.key, `${key}: is given twice: remove or rename one`);
          if (key === '__proto__') report(pair.key, `${key}: cannot be a key: rename it`);
          if (pair.value === null && /^\d/.test(key)) {
            report(
              pair.key,
              `between { }, a comma ends a value: put quotes round the one before ${key}`,
            );
          }
          seen.set(key, pair);
        }
        return undefined;
      },
      Scalar: (_, scalar) => {
        if (scalar.anchor) anchors.add(scalar.anchor);
        // As numbers, a version 1.0 or a password 007 would lose digits.
        if (typeof scalar.value === 'number' && `${scalar.value}` !== scalar.source)
          scalar.value = scalar.source;
      },
      Alias: (_, alias, ancestors) => {
        if (!anchors.has(alias.source)) {
          report(
            alias,
            `*${alias.source} names no anchor: put quotes round a value that starts with *`,
          );
        } else if (ancestors.some((node) => (node as Node).anchor === alias.source)) {
          report(alias, `*${alias.source} stands inside its own anchor`);
        }
      },
    });
    if (problems.length > 0) throw new SetupError(problems);
  }

  private placeOf(offset: number): string {
    return `${this.name}:${this.lines.linePos(offset).line}`;
  }
}

/** An API key that strays into a policy reads as an unknown key, and must not reach the log. */
const masked = (key: string, message: string): string =>
  message.startsWith('unknown key') ? key.replace(/([^.]{6})[^.]{14,}$/, '$1…') : key;

const startOf = (node: unknown): number => (isNode(node) ? (node.range?.[0] ?? 0) : 0);
const keyOf = ({ key }: Pair): string => String(isScalar(key) ? key.source : key);
