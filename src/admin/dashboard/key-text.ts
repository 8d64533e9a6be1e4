// Callers choose what is in a key, so it must not be able to hide, reorder or imitate anything.
import { element } from './dom.ts';

/** What has no shape of its own, spaces that would go unseen, and what looks like an escape. */
const MISLEADING =
  /[\p{C}\p{Default_Ignorable_Code_Point}\u2800]|(?! )\p{Z}|^ | (?=\||$)|(?<= ) |\\(?=u\{)/gu;
const ESCAPE = /\\u\{(10[\dA-F]{4}|[\dA-F]{1,5})\}/g;

export const escapeKey = (key: string): string =>
  key.replace(MISLEADING, (found) => `\\u{${found.codePointAt(0)?.toString(16).toUpperCase()}}`);

export const unescapeKey = (text: string): string =>
  text.replace(ESCAPE, (_, hex: string) => String.fromCodePoint(Number.parseInt(hex, 16)));

/** Each part is isolated, so that right-to-left letters in one cannot move the others. */
export function keyElement(key: string): HTMLElement {
  const text = escapeKey(key);
  const pieces = text.split('|').flatMap((part, i) => {
    const mark = /^[=@]/.exec(part)?.[0] ?? '';
    return [
      element('span', 'muted', i > 0 ? `|${mark}` : mark),
      element('bdi', '', part.slice(mark.length)),
    ];
  });
  const shown = element('span', 'key', ...pieces);
  shown.title = text;
  return shown;
}
