import { entriesOf, readChoice } from '../core/values.ts';
import { HEADER_STYLES, type HeaderStyle } from './quota-headers.ts';

export const STYLE_CHOICES = [...HEADER_STYLES, 'none'] as const;

export function readHeaderStyles(value: unknown): HeaderStyle[] {
  const styles = [...new Set(entriesOf(value).map((entry) => readChoice(entry, STYLE_CHOICES)))];
  if (styles.length > 1 && styles.includes('none')) throw new RangeError('none must stand alone');
  if (styles.filter((style) => style.startsWith('draft')).length > 1) {
    throw new RangeError('the drafts share header names: choose one of them');
  }
  return styles.filter((style) => style !== 'none');
}
