import { RE2JS } from 're2js';

const MAX_SPELLINGS = 64;
const MAX_NESTING = 32;

/** A regular expression, and what can be told of the texts that it matches. */
export interface Regex {
  readonly kind: 'regex';
  readonly source: string;
  readonly anyCase: boolean;
  readonly compiled: RE2JS;
  /** Whether it is tied to the start of the text. */
  readonly isAnchored: boolean;
  /** What it matches begins with one of these. */
  readonly heads: readonly string[];
  /** A text that it matches ends with one of these. */
  readonly tails: readonly string[];
}

/** Undefined for what RE2 lacks, such as lookaround and backreferences. */
export function regexOf(written: string, ignoresCase = false): Regex | undefined {
  const source = written.replace(/^\(\?i\)/, '');
  const anyCase = ignoresCase || source !== written;
  let compiled: RE2JS;
  try {
    compiled = RE2JS.compile(anyCase ? `(?i)${source}` : source);
  } catch {
    return undefined;
  }
  const [only, ...others] = /\(\?[-a-zA-OQ-Z]|\\Q|\[:/.test(source) ? [] : branchesOf(source);
  const pieces = only && others.length === 0 ? only : [];
  const isAnchored = pieces[0] === '^';
  const heads = spell(pieces.slice(isAnchored ? 1 : 0), 'forwards').texts;
  const tails = pieces.at(-1) === '$' ? spell(pieces.slice(0, -1), 'backwards').texts : [''];
  return { kind: 'regex', source, anyCase, compiled, isAnchored, heads, tails };
}

/** For what RE2 lacks: a regular expression that matches all that the written one does, and more. */
export function widerRegex(written: string, ignoresCase = false): Regex {
  const [first = [], ...others] = branchesOf(written);
  const pieces = others.length === 0 ? first : [];
  const wider = pieces.map((piece) => {
    if (/^\(\?<?[=!]/.test(piece)) return '';
    return regexOf(piece) ? piece : '.*';
  });
  return regexOf(wider.join('') || '.', ignoresCase) ?? (regexOf('.') as Regex);
}

export const finds = ({ compiled }: Regex, text: string): boolean => compiled.matcher(text).find();

export const escapeRegex = (text: string): string => text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');

export const NO_RE2 = 'is no regular expression in RE2, which has no lookaround or backreferences';

const TOKEN =
  /\\[xpP]\{[^}]*\}|\\x..|\\[pP].|\\\d+|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d+,?\d*\}|./gs;

/** The alternatives at the top level, each as its atoms with their quantifiers. */
function branchesOf(source: string): string[][] {
  const branches: string[][] = [[]];
  let depth = 0;
  for (const [token] of source.matchAll(TOKEN)) {
    const pieces = branches.at(-1) as string[];
    if (depth > 0 || /^([?*+]|\{\d.*)$/.test(token)) pieces.push((pieces.pop() ?? '') + token);
    else if (token === '|') branches.push([]);
    else pieces.push(token);
    if (token === '(') depth++;
    if (token === ')') depth--;
  }
  return branches;
}

type Direction = 'forwards' | 'backwards';

interface Spellings {
  readonly texts: readonly string[];
  /** False if they are only how the pieces begin, or end. */
  readonly isWhole: boolean;
}

/** The texts that the pieces spell from one end, for as long as those are few. */
function spell(pieces: readonly string[], direction: Direction, depth = 0): Spellings {
  const isForwards = direction === 'forwards';
  let texts = [''];
  for (const piece of isForwards ? pieces : pieces.toReversed()) {
    const next = spellPiece(piece, direction, depth);
    if (next.texts.length * texts.length > MAX_SPELLINGS) return { texts, isWhole: false };
    texts = texts.flatMap((text) =>
      next.texts.map((more) => (isForwards ? text + more : more + text)),
    );
    if (!next.isWhole) return { texts, isWhole: false };
  }
  return { texts, isWhole: true };
}

function spellPiece(piece: string, direction: Direction, depth: number): Spellings {
  if (/^([^\\^$.[(]|\\[^\da-zA-Z])$/.test(piece))
    return { texts: [piece.slice(-1)], isWhole: true };
  const isOptional = piece.endsWith('?');
  const inner = /^\((?:\?:|\?P?<\w+>)?(.*)\)$/s.exec(piece)?.[1];
  if (depth > MAX_NESTING || (!isOptional && inner === undefined))
    return { texts: [''], isWhole: false };
  const branches = inner === undefined ? [[piece.slice(0, -1)], []] : branchesOf(inner);
  const all = branches.map((pieces) => spell(pieces, direction, depth + 1));
  return { texts: all.flatMap(({ texts }) => texts), isWhole: all.every(({ isWhole }) => isWhole) };
}
