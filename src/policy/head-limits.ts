// Matching costs little for each byte of a head, but much more for each part of it, and for each
// way in which its path can be read. These limits are checked first, and keep that work small.

import { mostSpellingsOf } from './paths.ts';
import type { PolicyRequest } from './request.ts';

/** Segments of the path, fields of the query, header lines, and the entries and words in those. */
export const MAX_HEAD_PARTS = 2048;
/** The path itself, and those in X-Original-URL and X-Rewrite-URL. */
export const MAX_PATHS = 8;
/** These two count all the spellings of all the paths. */
const MAX_SPELT_LENGTH = 2 ** 15;
const MAX_SPELT_SEGMENTS = 4096;

const IN_TARGET = /[/&;]/g;
const IN_HEADER = /[,;]\s*|\s+/g;
const IN_PATH = /[/\\]|%2f|%5c/gi;
// Even a path with all 64 spellings is within the limits at this length.
const SHORT_PATH = MAX_SPELT_SEGMENTS / 64;

export function hasTooManyParts({ sent, paths }: PolicyRequest): boolean {
  return hasTooManyInHead(sent.target, sent.rawHeaders) || hasTooManySpellings(paths);
}

function hasTooManyInHead(target: string, rawHeaders: readonly string[]): boolean {
  let length = target.length;
  for (let i = 1; i < rawHeaders.length; i += 2) length += 1 + (rawHeaders[i] as string).length;
  if (length <= MAX_HEAD_PARTS) return false;
  let room = MAX_HEAD_PARTS - rawHeaders.length / 2;
  room -= count(IN_TARGET, target, room);
  for (let i = 1; i < rawHeaders.length && room >= 0; i += 2)
    room -= count(IN_HEADER, rawHeaders[i] as string, room);
  return room < 0;
}

function hasTooManySpellings(paths: readonly string[]): boolean {
  if (paths.length === 1 && (paths[0] as string).length <= SHORT_PATH) return false;
  if (paths.length > MAX_PATHS) return true;
  let [length, segments] = [0, 0];
  for (const path of paths) {
    const spellings = mostSpellingsOf(path);
    length += spellings * path.length;
    segments += spellings * count(IN_PATH, path, MAX_SPELT_SEGMENTS);
  }
  return length > MAX_SPELT_LENGTH || segments > MAX_SPELT_SEGMENTS;
}

/** How often a separator occurs. The count stops at one more than `most`. */
function count(separator: RegExp, text: string, most: number): number {
  let found = 0;
  separator.lastIndex = 0;
  while (found <= most && separator.test(text)) found++;
  return found;
}
