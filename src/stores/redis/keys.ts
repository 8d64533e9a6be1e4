// The names of keys in Redis, and the hash tag that places each on a Cluster. Both are stored format.

import { hash } from 'node:crypto';
import { hashOf } from '../../core/hash.ts';
import type { Limit } from '../../core/limit.ts';
import type { Account } from '../../core/store.ts';

/** Changes whenever stored state would mean something else, so that versions never misread it. */
const FORMAT = 'v1';

/** Hash tags whose Cluster slots are evenly spaced. These and `tagOf` are part of the format. */
const TAGS = `
  53t 4DI 51T 4Fi 574 74b akm 6bk 0kP 0HD 0ip 0Jd 2OR 2lF 0m0 2nf
  42W 4UK 40w 4Wk axO 65A 447 67a 0zR 0YF 0xr 1KG 1n3 29L 3LQ 3oE
  4EY 4fM 4Gy 4dm 5Q8 6BO 4C9 7PN 0IT 1za 0Kt 1xA 2mV 2NB 0O4 2Lb
  5Dz 43G 5FZ 41g 64Q 6SM 66q 6Qm 0XV 1kc 0Zv 0yb 1L7 3Oa 3nU 3MA
`
  .trim()
  .split(/\s+/);

export const TAG_COUNT = TAGS.length;

export const slotOf = (tag: number): number => tag * 256 + 128;

/** Limits that share a key share a tag, and so one atomic call. */
export const tagOf = (key: string): number => hashOf(key, 0) & (TAG_COUNT - 1);

/** Stands for any text in the name of one of the store's own keys. */
export const digestOf = (text: string): string => hash('sha256', text, 'base64url').slice(0, 11);

/** Names in Redis. Ours are the first braces in each, so those in a caller's key choose nothing. */
export class KeyNames {
  private readonly heads: string[];

  constructor(prefix: string) {
    this.heads = TAGS.map((tag) => [prefix, FORMAT, `{${tag}}`, ''].join(':'));
  }

  of({ limit, key }: Account): string {
    // UTF-8 would turn every lone surrogate into the same character.
    const tail = key.isWellFormed() ? `:${key}` : `!${JSON.stringify(key)}`;
    return this.heads[tagOf(key)] + limit.id + tail;
  }

  /** A pattern for SCAN that matches the names of this limit's keys, or else all of our names. */
  patternFor(limit: Limit | undefined): string {
    const start = `${this.heads[0]}${limit ? `${limit.id}:` : ''}`;
    return `${start.replace(/[*?[\]\\]/g, '\\$&').replace(`{${TAGS[0]}}`, '{???}')}*`;
  }

  /** The account that a name stands for, if it belongs to one of these limits. */
  accountIn(name: string, limitsById: ReadonlyMap<string, Limit>): Account | undefined {
    const idAndKey = name.slice((this.heads[0] as string).length);
    // An id has one colon, between the limit's name and its kind.
    const [, id = '', key = ''] = /^([^:]*:[^:]*):(.*)$/s.exec(idAndKey) ?? [];
    const limit = limitsById.get(id);
    return limit && { limit, key };
  }

  /** One of the store's own keys. An account's has more colons. */
  own(tag: number, name: string): string {
    return this.heads[tag] + name;
  }
}
