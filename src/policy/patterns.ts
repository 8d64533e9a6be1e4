import { fromWire } from '../core/text.ts';

/** `{ is }`, `{ like }` or `{ regex }`. Its test takes time in proportion to the value. */
export interface TextPattern {
  /** As `explain` shows it. */
  readonly text: string;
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

export function likePattern(glob: string): TextPattern {
  const test = globTest(glob.toLowerCase());
  return { text: `like ${glob}`, test: (value) => test(value.toLowerCase()) };
}

/** A header's bytes, as the text that a policy would have. */
export const asText = (sent: string): string => (/[\x80-\xff]/.test(sent) ? fromWire(sent) : sent);

/** Takes a value also within a list or with parameters after it, and plain text in any letter case. */
export function holdsLoosely(sent: string, wanted: readonly Wanted[]): boolean {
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
