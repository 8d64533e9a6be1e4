import { parseRange } from '../../../http/address.ts';
import { escapeRegex, finds, type Regex, regexOf } from './regex.ts';

export interface AddressRange {
  readonly kind: 'range';
  readonly text: string;
  /** IPv6 addresses are numbered after all those of IPv4. */
  readonly first: bigint;
  readonly last: bigint;
}

/** A set of values of one part of a request. */
export type Pattern =
  | { readonly kind: 'is'; readonly text: string; readonly anyCase: boolean }
  | { readonly kind: 'prefix'; readonly text: string }
  | { readonly kind: 'suffix'; readonly text: string }
  | { readonly kind: 'present' }
  | Regex
  | AddressRange;

export const is = (text: string, anyCase = false): Pattern => ({ kind: 'is', text, anyCase });
export const prefix = (text: string): Pattern => ({ kind: 'prefix', text });

/** A path, and all that is under it. */
export function subtree(path: string): Pattern[] {
  const bare = path.replace(/\/$/, '');
  return bare === '' ? [prefix('/')] : [prefix(`${bare}/`), is(bare)];
}

/** `example.com`, `*.example.com` or `www.*`. */
export function hostPattern(written: string): Pattern {
  const name = written.toLowerCase();
  if (name.startsWith('*')) return { kind: 'suffix', text: name.slice(1) };
  return name.endsWith('*') ? prefix(name.slice(0, -1)) : is(name);
}

export function rangeOf(text: string): AddressRange | undefined {
  try {
    const [network, length] = parseRange(text);
    const bytes = network.toByteArray();
    const number = bytes.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
    const size = 1n << BigInt(bytes.length * 8 - length);
    const first = number - (number % size) + (bytes.length > 4 ? 1n << 32n : 0n);
    return { kind: 'range', text, first, last: first + size - 1n };
  } catch {
    return undefined;
  }
}

export function accepts(pattern: Pattern, value: string): boolean {
  switch (pattern.kind) {
    case 'is':
      return pattern.anyCase
        ? pattern.text.toLowerCase() === value.toLowerCase()
        : pattern.text === value;
    case 'prefix':
      return value.startsWith(pattern.text);
    case 'suffix':
      return value.endsWith(pattern.text);
    case 'regex':
      return finds(pattern, value);
    default:
      return pattern.kind === 'present';
  }
}

const ignoresCase = (pattern: Pattern): boolean => 'anyCase' in pattern && pattern.anyCase;

function startsOf(pattern: Pattern): readonly string[] {
  if (pattern.kind === 'regex') return pattern.isAnchored ? pattern.heads : [''];
  return pattern.kind === 'is' || pattern.kind === 'prefix' ? [pattern.text] : [''];
}

function endsOf(pattern: Pattern): readonly string[] {
  if (pattern.kind === 'regex') return pattern.tails;
  return pattern.kind === 'is' || pattern.kind === 'suffix' ? [pattern.text] : [''];
}

/** True only where that is certain. */
export function includes(wide: Pattern, narrow: Pattern): boolean {
  if (wide === narrow || wide.kind === 'present') return true;
  if (wide.kind === 'range' || narrow.kind === 'range') {
    if (wide.kind !== 'range' || narrow.kind !== 'range') return false;
    return wide.first <= narrow.first && narrow.last <= wide.last;
  }
  if (ignoresCase(narrow) && !ignoresCase(wide)) return false;
  if (narrow.kind === 'is') return accepts(wide, narrow.text);
  if (wide.kind === 'prefix') return startsOf(narrow).every((start) => accepts(wide, start));
  if (wide.kind === 'suffix') return endsOf(narrow).every((end) => accepts(wide, end));
  if (wide.kind !== 'regex') return false;
  if (narrow.kind === 'regex' && narrow.source === wide.source) return true;
  const looksAhead = /\$|\\[bBz]/.test(wide.source);
  return !looksAhead && startsOf(narrow).every((start) => start !== '' && finds(wide, start));
}

/** False only where that is certain. */
export function mayMeet(a: Pattern, b: Pattern): boolean {
  if (a.kind === 'range' && b.kind === 'range') return a.first <= b.last && b.first <= a.last;
  if (a.kind === 'is' && (!a.anyCase || ignoresCase(b))) return accepts(b, a.text);
  if (b.kind === 'is' && (!b.anyCase || ignoresCase(a))) return accepts(a, b.text);
  const folds = ignoresCase(a) || ignoresCase(b);
  const agree = (textsOf: typeof startsOf, has: 'startsWith' | 'endsWith'): boolean => {
    const folded = (pattern: Pattern): readonly string[] =>
      folds ? textsOf(pattern).map((text) => text.toLowerCase()) : textsOf(pattern);
    const others = folded(b);
    return folded(a).some((one) => others.some((other) => one[has](other) || other[has](one)));
  };
  return agree(startsOf, 'startsWith') && agree(endsOf, 'endsWith');
}

export function narrowerOf(a: Pattern, b: Pattern): Pattern | undefined {
  if (includes(a, b)) return b;
  return includes(b, a) ? a : undefined;
}

/** The values in both, or undefined if no one pattern says that. */
export function intersection(a: Pattern, b: Pattern): Pattern | undefined {
  const within = (outer: Pattern, inner: Pattern): Pattern | undefined => {
    const [start = ''] = startsOf(outer);
    const isPrefix =
      outer.kind === 'regex'
        ? !outer.anyCase && outer.source === `^${escapeRegex(start)}`
        : outer.kind === 'prefix';
    return isPrefix && inner.kind === 'regex' ? under(start, inner) : undefined;
  };
  return narrowerOf(a, b) ?? within(a, b) ?? within(b, a);
}

/** The regex is put after the prefix, which is right only if it cannot begin to match inside it. */
function under(start: string, regex: Regex): Regex | undefined {
  const lead = `^${escapeRegex(start)}`;
  const tail = regex.source.slice(lead.length);
  const spellsIt =
    regex.isAnchored && regex.anyCase && regex.source.toLowerCase() === (lead + tail).toLowerCase();
  if (spellsIt && !/^[?*+{]/.test(tail)) return regexOf(`${lead}(?i:${tail})`);

  const source = regex.source.replace(/^\^?\.\*\??/, '');
  const rest = regexOf(source, regex.anyCase);
  if (!rest || rest.isAnchored || /(^|[^[])\^/.test(source)) return undefined;
  const inside = Array.from(start, (_, i) => start.slice(i).toLowerCase()).filter((end) =>
    rest.heads.some((head) => {
      const lower = head.toLowerCase();
      return lower.startsWith(end) || end.startsWith(lower);
    }),
  );
  const body = regex.anyCase ? `(?i:${source})` : source;
  if (inside.length === 0) return regexOf(`^${escapeRegex(start)}.*${body}`);
  const sharesSlash = inside.join() === '/' && rest.heads.every((head) => head.startsWith('/'));
  return sharesSlash ? regexOf(`^${escapeRegex(start.slice(0, -1))}(/.*)?${body}`) : undefined;
}
