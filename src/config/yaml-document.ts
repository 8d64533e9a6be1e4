import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type Alias,
  Composer,
  type CST,
  type Document,
  isAlias,
  isNode,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  visit,
  type YAMLError,
} from 'yaml';

const LEXEMES_IN_A_TURN = 2000;

const PASTE_HINTS: [RegExp, string][] = [
  [/\u00a0/, 'the file has no-break spaces: replace them with plain ones'],
  [/^```/m, 'remove the ``` lines'],
];
const GENERAL_HINT = 'check the indentation, and put quotes round a value that holds : { [ or *';

/** A parsed YAML file, which knows the line of each node. Policies and Envoy's rules both start here. */
export class YamlFile {
  /** Each with its file and line. After a syntax error, the document is not fit to read. */
  readonly problems = new Set<string>();
  /** The node that each alias stands for. */
  readonly targets = new Map<Alias, Node>();

  /** It yields to the event loop as it goes, so that a reload does not stall requests. */
  static async parse(
    name: string,
    written: string,
    version: '1.1' | '1.2',
    maxNesting: number,
  ): Promise<YamlFile> {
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
    const composer = new Composer({ version, merge: true, uniqueKeys: false, logLevel: 'error' });
    const [document, second] = composer.compose(tokens, true, text.length);
    await nextTurn();
    const file = new YamlFile(name, lines, document as Document, second?.range[0]);
    // Only the first syntax error is reported, since the later ones mostly follow from it.
    const { errors, warnings } = file.document;
    // The library drops a tag that it does not know, and with it the start of a value such as `!abc def`.
    const error = errors[0] ?? warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
    if (error) file.report(error.pos[0], describeError(error, text, maxNesting));
    else file.findAnchors(maxNesting);
    return file;
  }

  private constructor(
    private readonly name: string,
    private readonly lines: LineCounter,
    readonly document: Document,
    /** Where a second document begins, if there is one. */
    readonly secondAt?: number,
  ) {}

  /** `place` is a node, or an offset in the text. */
  report(place: unknown, message: string): void {
    this.problems.add(
      `${this.placeOf(typeof place === 'number' ? place : startOf(place))}: ${message}`,
    );
  }

  placeOf(offset: number): string {
    return `${this.name}:${Math.max(1, this.lines.linePos(offset).line)}`;
  }

  private findAnchors(maxNesting: number): void {
    const anchors = new Map<string, Node>();
    visit(this.document, {
      Node: (_, node, ancestors) => {
        if (ancestors.filter(isNode).length > maxNesting) {
          this.report(node, tooDeep(maxNesting));
          return visit.BREAK;
        }
        if (!isAlias(node)) return void (node.anchor && anchors.set(node.anchor, node));
        const target = anchors.get(node.source);
        if (target === undefined) {
          this.report(
            node,
            'an alias names no anchor: put quotes round a value that starts with *',
          );
        } else if (ancestors.includes(target)) {
          this.report(node, 'an alias stands inside its own anchor');
        } else {
          this.targets.set(node, target);
        }
        return undefined;
      },
    });
  }
}

export const startOf = (node: unknown): number => (isNode(node) ? (node.range?.[0] ?? 0) : 0);

const tooDeep = (levels: number): string => `it is nested more than ${levels} levels deep`;

function describeError({ code, message }: YAMLError, text: string, maxNesting: number): string {
  if (code === 'TAB_AS_INDENT') return 'indent with spaces, not tabs';
  if (code === 'RESOURCE_EXHAUSTION') return tooDeep(maxNesting);
  if (code === 'TAG_RESOLVE_FAILED')
    return 'unknown tag: put quotes round a value that starts with !';
  // The library's own words come first. What it quotes of the file may be a secret.
  const [words] =
    code === 'BAD_DQ_ESCAPE' ? ['Invalid escape sequence'] : message.split(/: | "|(?<=directive) /);
  return `${words}: ${PASTE_HINTS.find(([stray]) => stray.test(text))?.[1] ?? GENERAL_HINT}`;
}
