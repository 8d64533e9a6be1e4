// Finds the keys and tokens that a request presents. Upstreams read these headers in many lenient
// ways, and whatever one of them could accept must not pass here as anonymous.
import type { HeaderReader } from '../http/headers.ts';

/** What an upstream may take for a credential in one header. */
export interface Presented {
  /** If one of these is valid, it says who is calling. */
  readonly offered: readonly string[];
  /** These stand in a malformed header, which is refused if one of them is a credential. */
  readonly buried: readonly string[];
}

/** There is no telling which credential the upstream will believe. */
export const AMBIGUOUS = Symbol('ambiguous credentials');

/** A credential stands among other words, where only some upstreams would find it. */
export const BURIED = Symbol('a buried credential');

export const NOTHING: Presented = { offered: [], buried: [] };

// Each word costs a hash. Digest, OAuth 1 and AWS signatures have fewer.
const MAX_WORDS = 64;
const BEARER = 'bearer ';
// Printable ASCII, less quotes, commas and semicolons.
const WORD = /[!#-&(-+\--:<-~]+/g;
const PLAIN_KEY = /^[\w.~+/-]+=*$/;
const TOKEN_SHAPE = /^[\w-]+\.[\w-]+\.[\w-]*$/;
// A JSON header and a payload, in base64.
const TOKEN_START = /^(e[wy][\w-]{14,})\.[\w-]+\./;

export const isTokenShaped = (text: string): boolean => TOKEN_SHAPE.test(text);

/** Whether it starts as a signed token does, whatever follows. An encrypted token is not for us. */
export function resemblesToken(text: string): boolean {
  const header = TOKEN_START.exec(text)?.[1];
  if (header === undefined || isTokenShaped(text)) return header !== undefined;
  return !decoded(header).includes('"enc"');
}

/** It leaves out an unfinished last group. */
const decoded = (base64url: string): string =>
  atob(
    base64url
      .slice(0, base64url.length & ~3)
      .replaceAll('-', '+')
      .replaceAll('_', '/'),
  );

/** What base64 can end with, by the length of its last group. Decoders drop any further bits. */
const LAST_CHARACTERS = [undefined, '', 'AQgw', 'AEIMQUYcgkosw048'];

/** Whether a token's signature is in another spelling than its issuer can have given it. */
export function isRespelt(token: string): boolean {
  const signatureLength = token.length - token.lastIndexOf('.') - 1;
  const isUsual = LAST_CHARACTERS[signatureLength % 4]?.includes(token.slice(-1)) ?? true;
  return !isUsual && decoded(TOKEN_START.exec(token)?.[1] ?? '').includes('"alg"');
}

/** Whether more text comes after a token, which a lenient decoder may take for the rest of its signature. */
export const isFollowed = (token: string, request: HeaderReader): boolean =>
  request
    .headersInAnySpelling('authorization')
    .some((line) => /[\w+/-]/.test(line.slice(line.indexOf(token) + token.length)));

/** Some upstreams remove the scheme's name wherever it stands, and so read `keBearer y` as `key`. */
export const hasInnerBearer = (value: string): boolean => /.bearer/i.test(value);
export const withoutBearer = (value: string): string[] =>
  [/bearer /gi, /bearer\s*/gi].map((name) => value.replace(name, ''));

export const wordsOf = (value: string): string[] => value.match(WORD) ?? [];

export function presentedIn(request: HeaderReader, header: string): Presented | typeof AMBIGUOUS {
  const lines = request.headersInAnySpelling(header);
  const value = lines.find(Boolean);
  if (value === undefined) return NOTHING;
  if (lines.some((line) => line !== value) || request.isForThisHop(header)) return AMBIGUOUS;

  const scheme = header === 'authorization' ? /^bearer +/i.exec(value)?.[0] : '';
  const rest = scheme === undefined ? undefined : value.slice(scheme.length);
  if (rest !== undefined && PLAIN_KEY.test(rest) && !hasInnerBearer(value))
    return { offered: [rest], buried: [] };
  const plain = scheme === '' || /^\S+$/.test(rest ?? '') ? rest : undefined;
  const words = wordsOf(value);
  if (words.length > MAX_WORDS) return AMBIGUOUS;
  // As in `token=KEY`.
  const parts = words.flatMap((word) => [word, word.slice(word.indexOf('=') + 1)]);
  if (header === 'authorization') {
    // Some upstreams cut the scheme off without looking at it.
    parts.push(value.slice(BEARER.length).trim(), value.replace(/^bearer/i, ''));
    parts.push(...withoutBearer(value));
  }
  const others = [...new Set(parts)].filter((part) => part !== '' && part !== plain);
  if (plain !== undefined) return { offered: [plain], buried: others };
  // Another scheme has its own syntax, as in `Token token="KEY"`. More would be free guesses.
  const isOffered = words.length <= 3 && !/^bearer/i.test(value);
  return isOffered ? { offered: others, buried: [] } : { offered: [], buried: others };
}
