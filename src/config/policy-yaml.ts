import { isMap, isNode, isScalar, isSeq, type Pair, visit } from 'yaml';
import { SetupError } from '../core/setup-error.ts';
import type { PathProblem } from './problems.ts';
import { redactedKey } from './secrets.ts';
import { startOf, type YamlFile } from './yaml-document.ts';

const MAX_ALIASES = 10_000;

/** A policy's YAML as plain values, which can say on which line each of its keys stands. */
export class PolicyYaml {
  readonly value: unknown;
  private readonly pairs = new Map<unknown, Map<string, Pair>>();

  /** Throws a SetupError if the text is not well-formed. */
  constructor(
    private readonly file: YamlFile,
    what = 'a policy',
  ) {
    if (file.secondAt !== undefined) {
      file.report(file.secondAt, `${what} is one YAML document: remove the second ---`);
    }
    if (file.problems.size === 0) this.checkKeys();
    try {
      if (file.problems.size === 0) this.value = file.document.toJS({ maxAliasCount: MAX_ALIASES });
    } catch (error) {
      file.report(0, (error as Error).message);
    }
    if (file.problems.size > 0) throw new SetupError([...file.problems]);
  }

  /** Says where each problem is, in the order of the file. */
  describe(problems: readonly PathProblem[]): string[] {
    return problems
      .map((problem) => ({ ...this.locate(problem), message: problem.message }))
      .sort((a, b) => a.offset - b.offset)
      .map(({ offset, key, message }) =>
        [this.file.placeOf(offset), key, message].filter(Boolean).join(': '),
      );
  }

  /** Follows a path as far as the file has it. */
  private locate({ path, message }: PathProblem): { offset: number; key: string } {
    let node: unknown = this.file.document.contents;
    let offset = startOf(node);
    let key = '';
    for (const [i, step] of path.entries()) {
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
        // A key that is wrong or has no value may be a secret that has strayed.
        const isStray =
          i === path.length - 1 && /^unknown key|is not a (header )?name/.test(message);
        key += `${key && '.'}${isStray || pair?.value === null ? redactedKey(String(step)) : String(step)}`;
      }
    }
    return { offset, key };
  }

  private checkKeys(): void {
    const { file } = this;
    visit(file.document, {
      Map: (_, map) => {
        const seen = new Map<string, Pair>();
        this.pairs.set(map, seen);
        for (const pair of map.items) {
          const key = String(isScalar(pair.key) ? pair.key.source : pair.key);
          if (seen.has(key))
            file.report(pair.key, `${redactedKey(key)}: is given twice: remove or rename one`);
          if (key === '__proto__') file.report(pair.key, `${key}: cannot be a key: rename it`);
          if (pair.value === null && /^\d/.test(key)) {
            file.report(
              pair.key,
              `between { }, a comma ends a value: put quotes round a value that has one`,
            );
          }
          seen.set(key, pair);
        }
      },
      Scalar: (_, scalar) => {
        // As numbers, a version 1.0 or a password 007 would lose digits.
        if (typeof scalar.value === 'number' && `${scalar.value}` !== scalar.source)
          scalar.value = scalar.source;
      },
    });
  }
}
