// HTTP/1.1 as RFC 9112 has it. Whatever two servers could read in different ways is refused.
import type { Fields, ResponseHead } from '../../http/fields.ts';

export class MalformedMessage extends Error {
  constructor(
    message: string,
    readonly code: 'BAD_REQUEST' | 'HEADERS_TOO_LARGE' = 'BAD_REQUEST',
  ) {
    super(message);
  }
}

interface Head {
  readonly fields: Fields;
  readonly isLegacy: boolean;
  readonly keepsAlive: boolean;
}

export interface RequestHead extends Head {
  readonly method: string;
  readonly url: string;
}

export interface ParsedResponse extends Head, ResponseHead {}

const NO_WORDS: readonly string[] = [];
export const BYTES_PER_STRING = 64;

const TOKEN = "[!#$%&'*+.^_`|~\\w-]+";
const TEXT = '[\\t -~\\x80-\\xff]';
const QUOTED = `"(?:[\\t !#-[\\]-~\\x80-\\xff]|\\\\${TEXT})*"`;
const FIELDS = `(?:${TOKEN}:${TEXT}*\\r\\n)*\\r\\n$`;
// A URI has fewer characters than this, but browsers send `|`, `{` and others unescaped.
const REQUEST = new RegExp(`^(?:\\r\\n)?(${TOKEN}) ([!-~]+) HTTP/1\\.([01])\\r\\n${FIELDS}`);
const RESPONSE = new RegExp(`^HTTP/1\\.([01]) ([1-9]\\d\\d)(?: (${TEXT}*))?\\r\\n${FIELDS}`);
const TRAILERS = new RegExp(`^${FIELDS}`);
const sizeLineWith = (blanks: string): RegExp =>
  new RegExp(
    `^[\\da-fA-F]{1,16}(?:${blanks};${blanks}${TOKEN}(?:${blanks}=${blanks}(?:${TOKEN}|${QUOTED}))?)*\\r\\n$`,
  );
// RFC 9112 allows blanks in a chunk's extensions. A proxy in front of us may read those of a
// request in another way, but we are the first to read a response, and we send its chunks anew.
export const REQUEST_SIZE_LINE = sizeLineWith('');
export const RESPONSE_SIZE_LINE = sizeLineWith('[\\t ]*');
const KEEP_ALIVE = /\nconnection: *keep-alive *\r/i;

export function parseRequest(text: string): RequestHead {
  const match = REQUEST.exec(text);
  if (match === null) throw new MalformedMessage('its head is malformed');
  const isLegacy = match[3] === '0';
  const fields = parseFields(text, text.indexOf('\n', 2) + 1);
  const keepsAlive = staysOpen(text, fields, isLegacy);
  return { method: match[1] as string, url: match[2] as string, fields, isLegacy, keepsAlive };
}

export function parseResponse(text: string): ParsedResponse {
  const match = RESPONSE.exec(text);
  if (match === null) throw new MalformedMessage('its head is malformed');
  const isLegacy = match[1] === '0';
  const fields = parseFields(text, text.indexOf('\n') + 1);
  const keepsAlive = staysOpen(text, fields, isLegacy);
  const status = Number(match[2]);
  if (status < 200 && !keepsAlive) throw new MalformedMessage('it ends before its final answer');
  return { status, reason: match[3] ?? '', fields, isLegacy, keepsAlive };
}

export function parseTrailers(text: string): Fields {
  const trailers = TRAILERS.test(text) ? parseFields(text, 0) : undefined;
  if (!trailers || trailers.framing !== undefined || trailers.connection.length > 0) {
    throw new MalformedMessage('its trailers are malformed');
  }
  return trailers;
}

function staysOpen(text: string, { connection, framing }: Fields, isLegacy: boolean): boolean {
  if (isLegacy && framing === 'chunked') throw new MalformedMessage('HTTP/1.0 has no chunks');
  return isLegacy
    ? connection.length === 1 && KEEP_ALIVE.test(text)
    : !connection.includes('close');
}

/** The memory that a parsed head takes, with the copy of it that goes upstream. */
export const headBytesOf = (text: string, { names }: Fields): number =>
  2 * text.length + 2 * BYTES_PER_STRING * names.length;

const isBlank = (code: number): boolean => code === 32 || code === 9;

/** Splits lines that the grammar has accepted. */
function parseFields(text: string, start: number): Fields {
  const rawHeaders: string[] = [];
  const names: string[] = [];
  let framing: Fields['framing'];
  let options: string | undefined;
  for (let at = start; at < text.length - 2; ) {
    const colon = text.indexOf(':', at);
    const lineEnd = text.indexOf('\r', colon);
    let from = colon + 1;
    let to = lineEnd;
    while (isBlank(text.charCodeAt(from))) from++;
    while (to > from && isBlank(text.charCodeAt(to - 1))) to--;
    const sentName = text.slice(at, colon);
    const name = sentName.toLowerCase();
    const value = text.slice(from, to);
    rawHeaders.push(sentName, value);
    names.push(name);
    if (name === 'content-length' || name === 'transfer-encoding') {
      if (framing !== undefined) throw new MalformedMessage('it states its length twice');
      // Not the trimmed value: servers disagree about a tab after it.
      framing = framingOf(name, text.slice(from, lineEnd));
    } else if (name === 'connection') {
      options = options === undefined ? value : `${options},${value}`;
    }
    at = lineEnd + 2;
  }
  const connection = options?.toLowerCase().match(/[^\t ,]+/g) ?? NO_WORDS;
  return { rawHeaders, names, framing, connection };
}

function framingOf(name: string, value: string): number | 'chunked' {
  if (name === 'content-length' && /^\d{1,15} *$/.test(value)) return Number(value);
  if (name === 'transfer-encoding' && /^chunked *$/i.test(value)) return 'chunked';
  throw new MalformedMessage(`its ${name} is not accepted`);
}
