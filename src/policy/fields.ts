// Splits a query or a Cookie header into its fields.

import { percentDecode } from '../core/text.ts';
import { foldedFieldName } from './body-fields.ts';

/** A name and its value. However many limits read it, each part is worked out at most once. */
export class Field {
  private knownValue: string | undefined = undefined;
  private knownFolded: string | undefined = undefined;
  private knownAsInBody: string | undefined = undefined;

  constructor(
    readonly name: string,
    private readonly sentValue: string,
    private readonly decode: (sent: string) => string,
  ) {}

  get value(): string {
    this.knownValue ??= this.decode(this.sentValue);
    return this.knownValue;
  }

  get folded(): string {
    this.knownFolded ??= foldedName(this.name);
    return this.knownFolded;
  }

  /** For a parameter of the query that stands in for a field of the body. */
  get foldedAsInBody(): string {
    this.knownAsInBody ??= foldedFieldName(this.name);
    return this.knownAsInBody;
  }
}

/** ASP.NET ignores letter case, and many read `k[]` or `[k]` as `k`. */
export function foldedName(name: string): string {
  if (/^[\w-]*$/.test(name)) return name.toLowerCase();
  const plain = percentDecode(name).trim().toLowerCase();
  return plain.endsWith(']') ? plain.replace(/\[\d*\]$/, '').replace(/^\[(.*)\]$/, '$1') : plain;
}

/** The fields of a query, in each way that it may be split. */
export function queryFieldsOf(query: string): Field[][] {
  const whole = query.startsWith('?') ? query.slice(1) : query;
  if (!/[#;]/.test(whole)) return [pairsIn(whole).map(queryField)];
  // Some servers know of no fragment, and some take a semicolon for an ampersand.
  const readings = new Set([whole.replace(/#.*/, ''), whole, whole.replaceAll(';', '&')]);
  const known = new Map<string, Field>();
  return [...readings].map((reading) =>
    pairsIn(reading).map((pair) => {
      const field = known.get(pair) ?? queryField(pair);
      known.set(pair, field);
      return field;
    }),
  );
}

const pairsIn = (query: string): string[] => query.split('&').filter(Boolean);

function queryField(pair: string): Field {
  const equals = pair.indexOf('=');
  if (equals === -1) return new Field(formDecode(pair), '', formDecode);
  return new Field(formDecode(pair.slice(0, equals)), pair.slice(equals + 1), formDecode);
}

const formDecode = (sent: string): string =>
  percentDecode(sent.includes('+') ? sent.split('+').join(' ') : sent);

export function cookiesOf(headers: readonly string[]): Field[] {
  const cookies: Field[] = [];
  for (const pair of headers.join(';').split(';')) {
    const equals = pair.indexOf('=');
    if (equals === -1) continue;
    cookies.push(new Field(pair.slice(0, equals).trim(), pair.slice(equals + 1), cookieDecode));
  }
  return cookies;
}

const cookieDecode = (sent: string): string => percentDecode(unquoted(sent));

export const unquoted = (value: string): string => value.trim().replace(/^"(.*)"$/, '$1');
