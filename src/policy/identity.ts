import { hash } from 'node:crypto';
import { escapeKeyPart } from '../core/key.ts';
import { addressKey } from './address.ts';
import { claimOf, type Identity, onlyValue } from './credentials.ts';
import { effectiveMethod, type Hit } from './match.ts';
import type { PolicyRequest } from './request.ts';

const PLAIN_KINDS = ['ip', 'global', 'endpoint', 'host', 'consumer', 'tenant'] as const;
const NAMED_KINDS = ['header', 'query', 'cookie', 'param', 'jwt'] as const;

/** One entry of `by`. */
export interface KeyPart {
  readonly kind: (typeof PLAIN_KINDS)[number] | (typeof NAMED_KINDS)[number];
  /** Which header, query parameter, cookie, path parameter or claim. Empty for the other kinds. */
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

export function parseHeaderName(text: string): string {
  const name = text.trim().toLowerCase();
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) throw new RangeError(`"${text}" is not a header name`);
  return name;
}

/** Whether its value comes from an API key or a token, so that callers cannot choose it. */
export function isVerified({ kind }: KeyPart): boolean {
  return kind === 'consumer' || kind === 'tenant' || kind === 'jwt';
}

export function verifiedValue(
  identity: Identity | undefined,
  { kind, name }: KeyPart,
): string | undefined {
  if (kind === 'jwt') return claimOf(identity?.claims, name);
  return kind === 'consumer' || kind === 'tenant' ? identity?.[kind] : undefined;
}

export type KeyReader = (request: PolicyRequest, hit: Hit) => string;

export interface KeyOptions {
  readonly ipv6Prefix: number;
  /** Whether to keep only a fingerprint of values that may be secrets. */
  readonly fingerprint: boolean;
}

/** Parts are joined by `|`. A caller's value starts with `=`, and an address in its place with `@`. */
export function keyReader(parts: readonly KeyPart[], options: KeyOptions): KeyReader {
  const readers = parts.map((part) => partReader(part, options));
  if (readers.length === 1) return readers[0] as KeyReader;
  return (request, hit) => readers.map((read) => read(request, hit)).join('|');
}

function partReader(part: KeyPart, { ipv6Prefix, fingerprint }: KeyOptions): KeyReader {
  const { kind, name } = part;
  const address: KeyReader = (request) => addressKey(request.address, ipv6Prefix);
  const secret = fingerprint ? fingerprintOf : inClear;
  const orAddress =
    (valuesOf: (request: PolicyRequest, hit: Hit) => string[], keep: typeof inClear): KeyReader =>
    (request, hit) => {
      const value = onlyValue(valuesOf(request, hit));
      return value === undefined ? `@${address(request, hit)}` : `=${keep(value)}`;
    };

  switch (kind) {
    case 'ip':
      return address;
    case 'global':
      return () => 'global';
    case 'endpoint':
      return (request, { pattern }) =>
        `${effectiveMethod(request)} ${escapeKeyPart(pattern?.text ?? '')}`;
    case 'host':
      return orAddress((request) => [request.host], inClear);
    case 'consumer':
    case 'tenant':
    case 'jwt':
      return orAddress(({ identity }) => [verifiedValue(identity, part) ?? ''], escapeKeyPart);
    case 'param':
      return orAddress((_, hit) => parameterOf(hit, name), inClear);
    case 'header':
      return orAddress((request) => headerValues(request, name), secret);
    case 'query':
      return orAddress((request) => request.queries(name), secret);
    case 'cookie':
      return orAddress((request) => request.cookies(name), secret);
  }
}

function parameterOf({ pattern, reading }: Hit, name: string): string[] {
  const value = reading?.[pattern?.segments.indexOf(`:${name}`) ?? -1];
  return value === undefined ? [] : [value];
}

function headerValues(request: PolicyRequest, name: string): string[] {
  const values = request.headers(name);
  if (name !== 'authorization') return values;
  // `bearer   x` is the same credential as `Bearer x`.
  return values.map((value) =>
    value.replace(/^\S+\s+/, (scheme) => `${scheme.trim().toLowerCase()} `),
  );
}

/** 132 bits of SHA-256. */
function fingerprintOf(value: string): string {
  return copyOf(hash('sha256', value, 'base64url').slice(0, 22));
}

function inClear(value: string): string {
  return copyOf(escapeKeyPart(value));
}

/** A slice would keep the whole of its source in memory for as long as the key lives. */
function copyOf(text: string): string {
  return Buffer.from(text).toString();
}
