import { SetupError } from '../../../core/setup-error.ts';
import { onOneLine } from '../findings.ts';

export interface Directive {
  readonly name: string;
  readonly args: readonly string[];
  /** Its file and line. */
  readonly place: string;
  /** The unquoted arguments that begin a line, where a ; may be missing. */
  readonly lineStarts?: readonly string[] | undefined;
  readonly block?: readonly Directive[] | undefined;
}

export type Block = readonly Directive[];

/** A block, followed by those around it. */
export type Context = readonly Block[];

export const all = (block: Block | undefined, name: string): Directive[] =>
  block?.filter((directive) => directive.name === name) ?? [];

/** A block inherits the directives of a name only if it has none of its own. */
export function inherited(context: Context, name: string): Directive[] {
  for (const block of context) {
    const own = all(block, name);
    if (own.length > 0) return own;
  }
  return [];
}

export const setting = (context: Context, name: string): string | undefined =>
  inherited(context, name)[0]?.args[0];

/** Every directive, without the entries of tables, whose first word is data. */
export function* within(block: Block): Generator<Directive> {
  for (const directive of block) {
    yield directive;
    if (directive.block && !isTable(directive)) yield* within(directive.block);
  }
}

export const isTable = ({ name }: Directive): boolean =>
  /^(map|geo|types|split_clients|charset_map)$/.test(name);

/** For a file that nginx would refuse too. */
export function refuse({ place }: { readonly place: string }, message: string): never {
  throw new SetupError([onOneLine(`${place}: ${message}`)]);
}
