import { toWire } from '../core/text.ts';
import { parseHeaderName } from '../http/headers.ts';
import { AMBIGUOUS, NOTHING, type Presented, presentedIn } from './presented.ts';
import type { PolicyRequest } from './request.ts';
import { queryValues } from './sent-values.ts';

/** One entry of `apiKeyIn`. */
export interface KeyPlace {
  readonly kind: 'header' | 'query' | 'basic';
  /** Of the header or the parameter. */
  readonly name: string;
}

/** How the keys that Weirgate makes begin. */
export const KEY_PREFIX = 'wg_';

export const KEY_PLACE_FORMS = ['header:NAME', 'query:NAME', 'bearer', 'basic'];

export const USUAL_KEY_PLACES: readonly KeyPlace[] = [
  { kind: 'header', name: 'x-api-key' },
  { kind: 'header', name: 'authorization' },
];

export function parseKeyPlace(text: string): KeyPlace {
  const [, word = '', name = ''] = /^([^:]*?)\s*(?::\s*(.*))?$/s.exec(text) ?? [];
  const kind = word.toLowerCase();
  if (kind === 'bearer' && !name) return { kind: 'header', name: 'authorization' };
  if (kind === 'basic' && !name) return { kind, name: 'authorization' };
  if (kind === 'header' && name) return { kind, name: parseHeaderName(name) };
  if (kind === 'query' && name) return { kind, name };
  throw new RangeError(`"${text}" is not one of ${KEY_PLACE_FORMS.join(', ')}`);
}

export function presentedAt(
  request: PolicyRequest,
  { kind, name }: KeyPlace,
): Presented | typeof AMBIGUOUS {
  if (kind === 'header') return presentedIn(request, name);
  if (kind === 'basic') return presentedInBasic(request);
  const keys = new Set(queryValues(request, name).map((key) => toWire(key?.trim() ?? '')));
  keys.delete('');
  // Several would be several guesses for the price of one.
  return keys.size > 1 ? AMBIGUOUS : { offered: [...keys], buried: [] };
}

/** The key is the user name. */
function presentedInBasic(request: PolicyRequest): Presented | typeof AMBIGUOUS {
  if (presentedIn(request, 'authorization') === AMBIGUOUS) return AMBIGUOUS;
  const [, encoded] =
    /^basic\s*(.*)$/i.exec(request.headersInAnySpelling('authorization').find(Boolean) ?? '') ?? [];
  if (encoded === undefined) return NOTHING;
  try {
    return { offered: [(atob(encoded).split(':')[0] as string).trim()], buried: [] };
  } catch {
    // Lenient decoders skip what is not base64, and might find a key in the rest.
    return AMBIGUOUS;
  }
}
