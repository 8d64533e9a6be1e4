import { isWithin, type Range } from './address.ts';
import {
  isFormatAfter,
  matchesPlainly,
  matchesReading,
  type PathPattern,
  type Reading,
  withoutSuffix,
} from './paths.ts';
import type { PolicyRequest, SentRequest } from './request.ts';

/** A header that must be present, and have one of `values` if any are given. */
export interface HeaderCondition {
  readonly name: string;
  readonly values: readonly string[] | undefined;
}

/** Every field that is given must hold, and it holds when any one of its entries does. */
export interface Match {
  readonly method?: readonly string[] | undefined;
  readonly path?: readonly PathPattern[] | undefined;
  readonly host?: readonly string[] | undefined;
  /** The conditions within one entry must all hold. */
  readonly header?: readonly (readonly HeaderCondition[])[] | undefined;
}

/** An entry of `exempt` or `public`. */
export interface StrictMatch extends Match {
  readonly ip?: readonly Range[] | undefined;
  /** A condition in code, as a middleware's `skip` is. */
  readonly test?: ((sent: SentRequest) => boolean) | undefined;
}

/** Which of a match's paths a request has, and the reading of its path that fitted. */
export interface PathMatch {
  readonly pattern?: PathPattern;
  readonly reading?: Reading;
  /** The methods that the match is confined to. */
  readonly methods?: readonly string[] | undefined;
}

const ANY_PATH: readonly PathMatch[] = [{}];
const NO_HITS: readonly PathMatch[] = [];

/** Errs towards matching: there is a hit for each way of reading the path that fits. */
export function matchLimit(match: Match, request: PolicyRequest): readonly PathMatch[] {
  if (!matchesBesidesPath(match, request, IN_ANY_READING)) return NO_HITS;
  const { path: patterns, method: methods } = match;
  if (patterns === undefined) return ANY_PATH;
  const hits: PathMatch[] = [];
  for (const reading of request.readings) {
    const pattern = patterns.find((candidate) => matchesReading(candidate, reading));
    if (pattern) hits.push({ pattern, reading, methods });
    // A pattern that spells the last segment out has said what its suffix means.
    if (pattern && pattern.segments[reading.length - 1] === reading.at(-1)) continue;
    for (const bare of withoutSuffix(reading)) {
      const other = patterns.find((candidate) => matchesBare(candidate, bare, reading));
      if (other) hits.push({ pattern: other, reading: bare, methods });
    }
  }
  return hits;
}

function matchesBare(pattern: PathPattern, bare: Reading, whole: Reading): boolean {
  const last = pattern.segments[bare.length - 1];
  if (last === undefined || !matchesReading(pattern, bare)) return false;
  return !last.startsWith(':') || isFormatAfter(bare.at(-1) as string, whole.at(-1) as string);
}

export function matchesRoute(match: Match, request: PolicyRequest): boolean {
  return (
    matchesBesidesPath(match, request, AS_SENT) &&
    (match.path?.some((pattern) => matchesReading(pattern, request.readings[0] as Reading)) ?? true)
  );
}

/** Errs towards not matching: no spelling of another request may pass for an exempt or public one. */
export function matchesStrictly(match: StrictMatch, request: PolicyRequest): boolean {
  const { path: patterns } = match;
  return (
    (match.test?.(request.sent) ?? true) &&
    (match.ip === undefined || isWithin(request.address, match.ip)) &&
    (patterns === undefined ||
      request.paths.every((path) => patterns.some((pattern) => matchesPlainly(pattern, path)))) &&
    matchesBesidesPath(match, request, IN_EVERY_READING)
  );
}

/** Upstreams answer HEAD with the work of a GET. */
export const effectiveMethod = (method: string): string => (method === 'HEAD' ? 'GET' : method);

export function isAmong(method: string, wanted: readonly string[]): boolean {
  return wanted.includes(method) || wanted.includes(effectiveMethod(method));
}

/** How to judge a request that upstreams may read in several ways. */
interface Standard {
  method(request: PolicyRequest, wanted: readonly string[]): boolean;
  host(request: PolicyRequest, wanted: readonly string[]): boolean;
  header(request: PolicyRequest, condition: HeaderCondition): boolean;
}

const AS_SENT: Standard = {
  method: ({ method }, wanted) => isAmong(method, wanted),
  host: ({ host }, wanted) => matchesHost(host, wanted),
  header: (request, { name, values }) => holdsLoosely(request.headers(name), values),
};

const IN_ANY_READING: Standard = {
  method: (request, wanted) =>
    isAmong(request.method, wanted) || request.methods.some((method) => isAmong(method, wanted)),
  host: ({ hosts }, wanted) => hosts.some((host) => matchesHost(host, wanted)),
  header: (request, { name, values }) => holdsLoosely(request.headersInAnySpelling(name), values),
};

const IN_EVERY_READING: Standard = {
  method: ({ methods }, wanted) => methods.every((method) => isAmong(method, wanted)),
  host: ({ hosts }, wanted) => hosts.every((host) => matchesHost(host, wanted)),
  header: (request, { name, values }) =>
    request.headers(name).length > 0 &&
    !request.isForThisHop(name) &&
    request.headersInAnySpelling(name).every((sent) => values?.includes(sent) ?? true),
};

function matchesBesidesPath(match: Match, request: PolicyRequest, standard: Standard): boolean {
  const { method, host, header } = match;
  if (method && !standard.method(request, method)) return false;
  if (host && !standard.host(request, host)) return false;
  return header?.some((all) => all.every((each) => standard.header(request, each))) ?? true;
}

function matchesHost(host: string, patterns: readonly string[]): boolean {
  return patterns.some((pattern) =>
    pattern.startsWith('*.') ? host.endsWith(pattern.slice(1)) : host === pattern,
  );
}

/** Takes a value in any letter case, within a list, or with parameters after it. */
function holdsLoosely(sent: readonly string[], wanted: readonly string[] | undefined): boolean {
  if (wanted === undefined || sent.length === 0) return sent.length > 0;
  const parts = sent.flatMap((value) => [value, ...value.split(/[,;]/)]);
  const spellings = new Set(parts.map((part) => part.trim().toLowerCase()));
  return wanted.some((value) => spellings.has(value.toLowerCase()));
}
