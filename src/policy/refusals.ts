import { lettersOf } from '../core/values.ts';
import type { Refusal } from '../http/refusal.ts';

const PLACEHOLDERS = ['retryAfter', 'limit', 'requestId'];

/** Describes a placeholder in another spelling, which would reach callers unfilled. */
export function misspellingIn({ headers, body }: Refusal): string | undefined {
  const text = [body?.text, ...(headers?.values() ?? [])].join();
  const names = Array.from(text.matchAll(/\{([\w -]{1,20})\}/g), ([, name]) => name as string);
  const misspelt = names.find(
    (name) => !PLACEHOLDERS.includes(name) && PLACEHOLDERS.map(lettersOf).includes(lettersOf(name)),
  );
  return misspelt && `{${misspelt}} is not one of {${PLACEHOLDERS.join('}, {')}}`;
}

/** A limit's own settings stand before the policy's. */
export function joinRefusals(
  common: Refusal | undefined,
  own: Refusal | undefined,
): Refusal | undefined {
  if (!common || !own) return own ?? common;
  const inherited = [...(common.headers ?? [])].filter(
    ([name]) => !own.body || name !== 'content-type',
  );
  return { ...common, ...own, headers: new Map([...inherited, ...(own.headers ?? [])]) };
}
