// Finds the keys and tokens that a request presents. Upstreams read these headers in many lenient
// ways, and whatever one of them could accept must not pass here as anonymous.
import type { PolicyRequest } from './request.ts';

/** What an upstream may take for a credential in one header. */
export interface Presented {
  /** If one of these is valid, it says who is calling. */
  readonly offered: readonly string[];
  /** These stand in a malformed header, which is refused if one of them is a credential. */
  readonly buried: readonly string[];
}

/** There is no telling which credential the upstream will believe. */
export const AMBIGUOUS = Symbol('ambiguous credentials');

export const NOTHING: Presented = { offered: [], buried: [] };

// Each word costs a hash. Digest, OAuth 1 and AWS signatures have fewer.
const MAX_WORDS = 64;
const BEARER = 'bearer ';
// Printable ASCII, less quotes, commas and semicolons.
const WORD = /[!#-&(-+\--:<-~]+/g;
const PLAIN_KEY = /^[\w.~+/-]+=*$/;

export const wordsOf = (value: string): string[] => value.match(WORD) ?? [];

export function presentedIn(
  request: PolicyRequest,
  header: 'authorization' | 'x-api-key',
): Presented | typeof AMBIGUOUS {
  const lines = request.headersInAnySpelling(header);
  const value = lines.find(Boolean);
  if (value === undefined) return NOTHING;
  if (lines.some((line) => line !== value) || request.isForThisHop(header)) return AMBIGUOUS;

  const plain = header === 'x-api-key' ? value : /^bearer +(\S+)$/i.exec(value)?.[1];
  if (plain !== undefined && PLAIN_KEY.test(plain)) return { offered: [plain], buried: [] };
  const words = wordsOf(value);
  if (words.length > MAX_WORDS) return AMBIGUOUS;
  // As in `token=KEY`.
  const parts = words.flatMap((word) => [word, word.slice(word.indexOf('=') + 1)]);
  if (header === 'authorization') {
    // Some upstreams cut the scheme off without looking at it.
    parts.push(value.slice(BEARER.length).trim(), value.replace(/^bearer/i, ''));
  }
  const others = [...new Set(parts)].filter((part) => part !== '' && part !== plain);
  if (plain !== undefined) return { offered: [plain], buried: others };
  // Another scheme is the upstream's own affair, and has its own syntax.
  return /^bearer/i.test(value) ? { offered: [], buried: others } : { offered: others, buried: [] };
}
