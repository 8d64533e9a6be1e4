import {
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  type Pair,
  parseDocument,
  visit,
  type YAMLError,
} from 'yaml';
import { type Path, type PathProblem, SetupError } from './problems.ts';

const MAX_NESTING = 32;
const MAX_ALIASES = 10_000;

const HINTS: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'indent with spaces, not tabs',
  MULTIPLE_DOCS: 'a policy is one YAML document: remove the second ---',
  RESOURCE_EXHAUSTION: `it is nested more than ${MAX_NESTING} levels deep`,
};
const GENERAL_HINT = 'check the indentation, and put quotes round a value that holds : { [ or *';

/** A parsed YAML file that can say on which line each of its keys stands. */
export class YamlFile {
  readonly value: unknown;
  private readonly name: string;
  private readonly lines = new LineCounter();
  private readonly document: Document;

  /** Throws a SetupError if the text is not well-formed. */
  constructor(name: string, text: string) {
    this.name = name;
    // The library's own check for repeated keys is quadratic.
    const options = {
      lineCounter: this.lines,
      merge: true,
      uniqueKeys: false,
      prettyErrors: false,
    };
    this.document = parseDocument(text, { ...options, logLevel: 'error' });
    const [error] = this.document.errors;
    // What follows a syntax error is mostly its echoes.
    if (error) {
      const message = HINTS[error.code] ?? `${error.message}: ${GENERAL_HINT}`;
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
        [this.placeOf(offset), key, message].filter(Boolean).join(': '),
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
        const pair = isMap(node) ? node.items.find((item) => keyOf(item) === step) : undefined;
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
    visit(this.document, {
      Collection: (_, collection, ancestors) => {
        if (ancestors.filter(isNode).length > MAX_NESTING) {
          report(collection, HINTS.RESOURCE_EXHAUSTION as string);
          return visit.BREAK;
        }
        const seen = new Set<string>();
        for (const pair of isMap(collection) ? collection.items : []) {
          const key = keyOf(pair);
          if (seen.has(key)) report(pair.key, `${key}: is given twice: remove or rename one`);
          if (key === '__proto__') report(pair.key, `${key}: cannot be a key: rename it`);
          seen.add(key);
        }
        return undefined;
      },
      Alias: (_, alias, ancestors) => {
        if (ancestors.some((node) => (node as Node).anchor === alias.source)) {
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

const startOf = (node: unknown): number => (isNode(node) ? (node.range?.[0] ?? 0) : 0);
const keyOf = ({ key }: Pair): string => String(isScalar(key) ? key.value : key);
