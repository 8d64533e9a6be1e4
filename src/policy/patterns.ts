import { fromWire } from '../core/text.ts';

/** `{ is }`, `{ like }` or `{ regex }`. Its test takes time in proportion to the value. */
export interface TextPattern {
  /** As `explain` shows it. */
  readonly text: string;
  /** Text that every value it takes has somewhere, once in lower case. */
  readonly clue?: string;
  test(value: string): boolean;
}

/** Plain text, or a pattern. */
export type Wanted = string | TextPattern;

export const describeWanted = (wanted: Wanted): string =>
  typeof wanted === 'string' ? wanted : wanted.text;

/** A test of whole values, where `*` is any text. */
export function globTest(glob: string): (value: string) => boolean {
  const [first = '', ...middle] = glob.split('*');
  const last = middle.pop();
  if (last === undefined) return (value) => value === first;
  return (value) => {
    if (!value.startsWith(first) || !value.endsWith(last)) return false;
    let at = first.length;
    // The earliest place of each part leaves the most room for the rest, so none is tried twice.
    for (const part of middle) {
      at = value.indexOf(part, at);
      if (at === -1) return false;
      at += part.length;
    }
    return at <= value.length - last.length;
  };
}

/** A longer clue would rule out few more values. */
const MAX_CLUE_LENGTH = 16;

export function likePattern(glob: string): TextPattern {
  const lowerCase = glob.toLowerCase();
  const test = globTest(lowerCase);
  const longestPart = lowerCase.split('*').reduce((a, b) => (b.length > a.length ? b : a));
  return {
    text: `like ${glob}`,
    clue: longestPart.slice(0, MAX_CLUE_LENGTH),
    test: (value) => test(value.toLowerCase()),
  };
}

const clueOf = (wanted: Wanted): string =>
  typeof wanted === 'string' ? wanted.toLowerCase().slice(0, MAX_CLUE_LENGTH) : (wanted.clue ?? '');

// Compiling a longer choice would hold up the first request that meets it.
const MOST_CLUES = 1000;
const cluesOfLists = new WeakMap<readonly Wanted[], RegExp>();

/** Rules out most values in one pass. A choice among plain texts cannot backtrack far. */
function mayHold(sent: string, wanted: readonly Wanted[]): boolean {
  if (wanted.length > MOST_CLUES) return true;
  let clues = cluesOfLists.get(wanted);
  if (clues === undefined) {
    const escaped = wanted.map((each) => clueOf(each).replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
    clues = new RegExp(escaped.join('|'));
    cluesOfLists.set(wanted, clues);
  }
  return clues.test(sent.toLowerCase());
}

/** A header's bytes, as the text that a policy would have. */
export const asText = (sent: string): string => (/[\x80-\xff]/.test(sent) ? fromWire(sent) : sent);

/** Takes a value also within a list or with parameters after it, and plain text in any letter case. */
export function holdsLoosely(sent: string, wanted: readonly Wanted[]): boolean {
  if (!mayHold(sent, wanted)) return false;
  const parts = [sent, ...new Set(sent.split(/[,;]/).map((part) => part.trim()))];
  return wanted.some((each) => {
    if (typeof each !== 'string') return parts.some((part) => each.test(part));
    const text = each.toLowerCase();
    return parts.some((part) => part.toLowerCase() === text);
  });
}

export function holdsExactly(sent: string, wanted: readonly Wanted[]): boolean {
  return wanted.some((each) => (typeof each === 'string' ? each === sent : each.test(sent)));
}
