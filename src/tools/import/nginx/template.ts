import type { Field } from '../selection/condition.ts';

/** Fixed text, or a part of the request. */
export type Piece = string | { readonly variable: string; readonly field: Field };

/** What a text with variables comes to. */
export type Value = readonly Piece[];

const FIELDS = new Map<string, Field>([
  ['binary_remote_addr', 'ip'],
  ['remote_addr', 'ip'],
  ['proxy_protocol_addr', 'ip'],
  ['host', 'host'],
  ['http_host', 'host'],
  ['uri', 'path'],
  ['document_uri', 'path'],
  ['request_uri', 'path'],
  ['request_method', 'method'],
  ['content_type', 'header:Content-Type'],
]);

/** Text and the names of variables by turns, starting with text. */
export const splitTemplate = (template: string): string[] =>
  template.replace(/\$\{(\w+)\}/g, '$$$1\0').split(/\$(\d|\w+)\0?/);

export function fieldOf(variable: string): Field | undefined {
  const known = FIELDS.get(variable.toLowerCase());
  const [, kind, name = ''] = /^(http|arg|cookie)_(.+)$/.exec(variable) ?? [];
  if (known || !kind) return known;
  if (kind !== 'http') return `${kind === 'arg' ? 'query' : 'cookie'}:${name}`;
  const words = name.toLowerCase().split('_');
  return `header:${words.map((word) => word.charAt(0).toUpperCase() + word.slice(1)).join('-')}`;
}

/** Whether a request may lack it. */
export const isOptional = (field: Field): boolean => field.includes(':');

export const isFixed = (value: Value): boolean => value.every((piece) => typeof piece === 'string');
