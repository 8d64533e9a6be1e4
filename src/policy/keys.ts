import { sha256Base64url } from '#sha256';
import {
  combineKeys,
  escapeKeyPart,
  fallbackPart,
  GLOBAL_KEY,
  MAX_KEY_LENGTH,
  MAX_KEYS_PER_LIMIT,
  valuePart,
} from '../core/key.ts';
import { compatibleForm, copyOf, toWire } from '../core/text.ts';
import { addressKey } from '../http/address.ts';
import { parseHeaderName } from '../http/headers.ts';
import type { Identity } from './directory.ts';
import { claimOf } from './identity.ts';
import { effectiveMethod, isAmong, type PathMatch } from './match.ts';
import { type Reading, readingsOf, textOf } from './paths.ts';
import { normalHost, type PolicyRequest } from './request.ts';
import {
  bodyValues,
  cookieValues,
  headerValues,
  queryValues,
  type SentValue,
  usualAuthorization,
} from './sent-values.ts';

const PLAIN_KINDS = ['ip', 'global', 'endpoint', 'path', 'host', 'consumer', 'tenant'] as const;
const NAMED_KINDS = ['header', 'query', 'cookie', 'body', 'param', 'jwt'] as const;

/** One entry of `by`. */
export interface KeyPart {
  readonly kind: (typeof PLAIN_KINDS)[number] | (typeof NAMED_KINDS)[number];
  /** Which header, query parameter, cookie, field, path parameter or claim. Empty for the other kinds. */
  readonly name: string;
}

export const KEY_PART_FORMS = [...PLAIN_KINDS, ...NAMED_KINDS.map((kind) => `${kind}:NAME`)];

export function parseKeyPart(text: string): KeyPart {
  const [, word = '', name = ''] = /^([^:]*)(?::(.*))?$/s.exec(text) ?? [];
  const kinds: readonly KeyPart['kind'][] = name.trim() === '' ? PLAIN_KINDS : NAMED_KINDS;
  const kind = kinds.find((candidate) => candidate === word.trim().toLowerCase());
  if (kind === undefined) {
    throw new RangeError(`"${text}" is not one of ${KEY_PART_FORMS.join(', ')}`);
  }
  if (kind === 'header') return { kind, name: parseHeaderName(name) };
  return { kind, name: kind === 'param' ? name.trim().toLowerCase() : name.trim() };
}

/** Whether its value comes from an API key or a token, so that callers cannot choose it. */
export function isVerified({ kind }: KeyPart): boolean {
  return kind === 'consumer' || kind === 'tenant' || kind === 'jwt';
}

/** Whether its value may be a secret, which `fingerprint` keeps out of the store. */
export const mayBeSecret = ({ kind }: KeyPart): boolean =>
  kind === 'header' || kind === 'query' || kind === 'cookie' || kind === 'body';

export function verifiedValue(
  identity: Identity | undefined,
  { kind, name }: KeyPart,
): string | undefined {
  if (kind === 'jwt') return claimOf(identity?.claims, name);
  return kind === 'consumer' || kind === 'tenant' ? identity?.[kind] : undefined;
}

/** Gives a key for each value that an upstream may read, and never the same one twice. */
export type KeyReader = (request: PolicyRequest, hits: readonly PathMatch[]) => string[];

type ValueReader = (request: PolicyRequest, hits: readonly PathMatch[]) => SentValue[];

export interface KeyOptions {
  readonly ipv6Prefix: number;
  /** Whether to keep only a fingerprint of values that may be secrets. */
  readonly fingerprint: boolean;
}

export function keyReader(parts: readonly KeyPart[], options: KeyOptions): KeyReader {
  return combinations(parts.map((part) => partReader(part, options)));
}

/** Gives a key for each combination of what the readers give. */
export function combinations(readers: readonly KeyReader[]): KeyReader {
  if (readers.length === 1) return readers[0] as KeyReader;
  return (request, hits) =>
    readers
      .map((read) => read(request, hits))
      .reduce((starts, ends) => distinct(combineKeys(starts, ends)));
}

/** Makes a key of what `keep` leaves of each value, and of the address where one is missing. */
export function valuesOrAddress(
  valuesOf: ValueReader,
  keep: (value: string) => string,
  ipv6Prefix: number,
): KeyReader {
  return (request, hits) =>
    distinct(valuesOf(request, hits).map((value) => value ?? '')).map((value) =>
      value === '' ? fallbackPart(addressKey(request.address, ipv6Prefix)) : valuePart(keep(value)),
    );
}

function partReader(part: KeyPart, { ipv6Prefix, fingerprint }: KeyOptions): KeyReader {
  const { kind, name } = part;
  const secret = fingerprint ? fingerprintOf : inClear;
  const orAddress = (valuesOf: ValueReader, keep: typeof inClear): KeyReader =>
    valuesOrAddress(valuesOf, keep, ipv6Prefix);

  switch (kind) {
    case 'ip':
      return (request) => [addressKey(request.address, ipv6Prefix)];
    case 'global':
      return () => [GLOBAL_KEY];
    case 'endpoint':
      return (request, hits) => distinct(hits.flatMap((hit) => endpointsOf(request, hit)));
    case 'path':
      // A hit's reading may lack a suffix, which would otherwise buy a new bucket.
      return orAddress(
        ({ readings }, hits) =>
          [...readings, ...hits.flatMap(({ reading }) => (reading ? [reading] : []))].map(textOf),
        shortened,
      );
    case 'body':
      return orAddress(
        (request) => bodyValues(request, name).map((value) => value && normalValue(value)),
        secret,
      );
    case 'host':
      return orAddress((request) => request.hosts, inClear);
    case 'consumer':
    case 'tenant':
    case 'jwt':
      return orAddress(({ identity }) => [verifiedValue(identity, part)], escapeKeyPart);
    case 'param':
      return orAddress((_, hits) => hits.map((hit) => parameterOf(hit, name)), inClear);
    case 'header':
      return orAddress((request) => headerValues(request, name), secret);
    case 'query':
      return orAddress((request) => queryValues(request, name), secret);
    case 'cookie':
      return orAddress((request) => cookieValues(request, name), secret);
  }
}

/** The part of a key that `partReader` makes of this value. An address is not among them. */
export function keyPartOf(part: KeyPart, given: string, { fingerprint }: KeyOptions): string {
  const [{ kind }, value] = [part, usualSpelling(part, given)];
  if (kind === 'global') return GLOBAL_KEY;
  if (kind === 'endpoint') return escapeKeyPart(value);
  if (kind === 'path') return valuePart(shortened(value));
  return valuePart(mayBeSecret(part) && fingerprint ? fingerprintOf(value) : inClear(value));
}

function usualSpelling({ kind, name }: KeyPart, value: string): string {
  if (kind === 'path') return textOf(readingsOf(toWire(value))[0] as Reading);
  if (kind === 'param') return value.toLowerCase();
  if (kind === 'host') return normalHost(value);
  if (kind === 'body') return normalValue(value);
  return kind === 'header' && name === 'authorization' ? usualAuthorization(value) : value;
}

function endpointsOf(request: PolicyRequest, { pattern, methods }: PathMatch): string[] {
  return request.methods
    .filter((method) => methods === undefined || isAmong(method, methods))
    .map((method) => `${effectiveMethod(method)} ${escapeKeyPart(pattern?.text ?? '')}`);
}

function parameterOf({ pattern, reading }: PathMatch, name: string): SentValue {
  return reading?.[pattern?.segments.indexOf(`:${name}`) ?? -1];
}

/** One spelling for what a login form takes for the same name. */
const normalValue = (value: string): string => compatibleForm(value).trim().toLowerCase();

const shortened = (path: string): string =>
  path.length > 200 ? fingerprintOf(path) : inClear(path);

/** The first 132 bits of SHA-256, in base64url. */
function fingerprintOf(value: string): string {
  return copyOf(sha256Base64url(value).slice(0, 22));
}

/** One character past the longest key is enough to have it refused. */
const inClear = (value: string): string =>
  copyOf(escapeKeyPart(value.slice(0, MAX_KEY_LENGTH + 1)));

/** The different ones, up to one more than a request may have, which shows that it has too many. */
function distinct(values: string[]): string[] {
  return values.length === 1 ? values : [...new Set(values)].slice(0, MAX_KEYS_PER_LIMIT + 1);
}
