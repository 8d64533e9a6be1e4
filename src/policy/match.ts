import { isWithin, type Range } from '../http/address.ts';
import { matchesExactly, resolvedPaths } from './exact-paths.ts';
import { FORM_METHODS, isForm } from './overrides.ts';
import {
  isFormatAfter,
  isPlain,
  matchesPlainly,
  matchesReading,
  type PathPattern,
  type Reading,
  withoutSuffix,
} from './paths.ts';
import { asText, holdsExactly, holdsLoosely, type Wanted } from './patterns.ts';
import type { PolicyRequest, SentRequest } from './request.ts';
import { bodyValues, cookieValues, queryValues, type SentValue } from './sent-values.ts';

const FIELD_KINDS = ['header', 'query', 'cookie', 'body'] as const;
const CALLER_KINDS = ['consumer', 'tenant', 'plan', 'caller'] as const;
export const MATCH_KEYS = [
  'method',
  'path',
  'host',
  'ip',
  ...FIELD_KINDS,
  ...CALLER_KINDS,
] as const;

export type FieldKind = (typeof FIELD_KINDS)[number];

/** A field that must be present, and have one of `values` if any are given. */
export interface FieldCondition {
  readonly name: string;
  readonly values: readonly Wanted[] | undefined;
}

/** The conditions within one entry must all hold. */
type FieldEntries = readonly (readonly FieldCondition[])[];

/** Every key that is given must hold, and it holds when any one of its entries does. */
export interface Match extends Partial<Record<FieldKind, FieldEntries | undefined>> {
  readonly method?: readonly string[] | undefined;
  readonly path?: readonly PathPattern[] | undefined;
  readonly host?: readonly Wanted[] | undefined;
  readonly ip?: readonly Range[] | undefined;
  readonly consumer?: readonly Wanted[] | undefined;
  readonly tenant?: readonly Wanted[] | undefined;
  /** Plain names are in lower case. */
  readonly plan?: readonly Wanted[] | undefined;
  readonly caller?: 'known' | 'anonymous' | undefined;
  /** A condition in code, as a middleware's `skip` is. */
  readonly test?: ((sent: SentRequest) => boolean) | undefined;
}

export const asksWhoCalls = ({ consumer, tenant, plan, caller }: Match): boolean =>
  (consumer ?? tenant ?? plan ?? caller) !== undefined;

/** Which of a match's paths a request has, and the reading of its path that fitted. */
export interface PathMatch {
  readonly pattern?: PathPattern;
  readonly reading?: Reading;
  /** The methods that the match is confined to. */
  readonly methods?: readonly string[] | undefined;
}

const ANY_PATH: readonly PathMatch[] = [{}];
const NO_HITS: readonly PathMatch[] = [];
// A crafted path has dozens of readings, and a regex would go through each.
const MOST_SEARCHED_CHARACTERS = 2 ** 15;

/** The hits of all the alternatives. */
export function matchAny(matches: readonly Match[], request: PolicyRequest): readonly PathMatch[] {
  if (matches.length === 1) return matchLimit(matches[0] as Match, request);
  return matches.flatMap((match) => matchLimit(match, request));
}

/** Errs towards matching: there is a hit for each way of reading the path that fits. */
export function matchLimit(match: Match, request: PolicyRequest): readonly PathMatch[] {
  if (!matchesBesidesPath(match, request, IN_ANY_READING)) return NO_HITS;
  return match.path === undefined ? ANY_PATH : pathHits(match.path, match.method, request);
}

function pathHits(
  patterns: readonly PathPattern[],
  methods: Match['method'],
  request: PolicyRequest,
): PathMatch[] {
  const { readings, paths } = request;
  const isCrafted = readings.length * paths.join().length > MOST_SEARCHED_CHARACTERS;
  const sure = patterns.filter(
    (each) => each.testWhole && (isCrafted || paths.some((path) => matchesInOwnCase(each, path))),
  );
  const rest = sure.length > 0 ? patterns.filter((each) => !sure.includes(each)) : patterns;
  const hits: PathMatch[] = sure.map((pattern) => ({ pattern, methods }));
  for (const reading of readings) {
    const pattern = rest.find((candidate) => matchesReading(candidate, reading));
    if (pattern) hits.push({ pattern, reading, methods });
    // A pattern that spells the last segment out has said what its suffix means.
    if (pattern && pattern.segments[reading.length - 1] === reading.at(-1)) continue;
    for (const bare of withoutSuffix(reading)) {
      const other = rest.find((candidate) => matchesBare(candidate, bare, reading));
      if (other) hits.push({ pattern: other, reading: bare, methods });
    }
  }
  return hits;
}

/** Readings have lost their capitals and some slashes, which a regex such as `[^A-Z]` depends on. */
function matchesInOwnCase({ testPlainly }: PathPattern, path: string): boolean {
  return testPlainly(path) || (!isPlain(path) && resolvedPaths(path).some(testPlainly));
}

function matchesBare(pattern: PathPattern, bare: Reading, whole: Reading): boolean {
  const last = pattern.testWhole ? ':any' : pattern.segments[bare.length - 1];
  if (last === undefined) return false;
  const isSuffix =
    !last.startsWith(':') || isFormatAfter(bare.at(-1) as string, whole.at(-1) as string);
  return isSuffix && matchesReading(pattern, bare);
}

/** Whether it would match if its form asked for another method. */
export function mayMatchByForm(matches: readonly Match[], request: PolicyRequest): boolean {
  return (
    request.method.toUpperCase() === 'POST' &&
    isForm(request) &&
    matches.some(
      ({ method, ...rest }) =>
        method?.some((each) => FORM_METHODS.includes(each)) && matchLimit(rest, request).length > 0,
    )
  );
}

/** An exact route gives `exactPath`, which is the request's path as `resolvedPaths` has it. */
export function matchesRoute(match: Match, request: PolicyRequest, exactPath?: string): boolean {
  if (exactPath !== undefined) {
    return (
      (match.method?.includes(request.method) ?? true) &&
      (match.path?.some((pattern) => matchesExactly(pattern, exactPath)) ?? true) &&
      matchesBesidesPath(match, request, EXACTLY_AS_SENT)
    );
  }
  if (!matchesBesidesPath(match, request, AS_SENT)) return false;
  const fits = (pattern: PathPattern): boolean =>
    matchesReading(pattern, request.readings[0] as Reading) ||
    (pattern.testWhole !== undefined && matchesPlainly(pattern, request.path));
  return match.path?.some(fits) ?? true;
}

/** Errs towards not matching: no spelling of another request may pass for one that is spared. */
export function matchesStrictly(match: Match, request: PolicyRequest): boolean {
  const { path: patterns } = match;
  return (
    (match.test?.(request.sent) ?? true) &&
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
  host(request: PolicyRequest, wanted: readonly Wanted[]): boolean;
  field(request: PolicyRequest, kind: FieldKind, condition: FieldCondition): boolean;
}

const IN_ANY_READING: Standard = {
  method: (request, wanted) =>
    isAmong(request.method, wanted) || request.methods.some((method) => isAmong(method, wanted)),
  host: ({ hosts }, wanted) => hosts.some((host) => matchesHost(host, wanted)),
  field: (request, kind, { name, values }) =>
    (kind === 'body' && !request.body.knows(name)) ||
    valuesOf(request, kind, name).some(
      (sent) => sent !== undefined && (!values || holdsLoosely(sent, values)),
    ),
};

const AS_SENT: Standard = {
  method: ({ method }, wanted) => isAmong(method, wanted),
  host: ({ host }, wanted) => matchesHost(host, wanted),
  field: (request, kind, condition) =>
    kind === 'header'
      ? request
          .headers(condition.name)
          .some((sent) => !condition.values || holdsLoosely(asText(sent), condition.values))
      : IN_ANY_READING.field(request, kind, condition),
};

const EXACTLY_AS_SENT: Standard = {
  ...AS_SENT,
  field: (request, kind, { name, values }) =>
    (kind === 'header' ? request.headers(name).map(asText) : valuesOf(request, kind, name)).some(
      (sent) => sent !== undefined && (!values || holdsExactly(sent, values)),
    ),
};

const IN_EVERY_READING: Standard = {
  method: ({ methods }, wanted) => methods.every((method) => isAmong(method, wanted)),
  host: ({ hosts }, wanted) => hosts.every((host) => matchesHost(host, wanted)),
  field: (request, kind, { name, values }) =>
    (kind !== 'body' || request.body.knows(name)) &&
    valuesOf(request, kind, name).every(
      (sent) => sent !== undefined && (!values || holdsExactly(sent, values)),
    ),
};

function valuesOf(request: PolicyRequest, kind: FieldKind, name: string): SentValue[] {
  if (kind === 'query') return queryValues(request, name);
  if (kind === 'cookie') return cookieValues(request, name);
  if (kind === 'body') return bodyValues(request, name);
  const values = request.headersInAnySpelling(name).map(asText);
  const isSure = request.headers(name).length > 0 && !request.isForThisHop(name);
  return isSure ? values : [...values, undefined];
}

function matchesBesidesPath(match: Match, request: PolicyRequest, standard: Standard): boolean {
  const { method, host, ip, header, query, cookie, body } = match;
  if (method && !standard.method(request, method)) return false;
  if (host && !standard.host(request, host)) return false;
  if (ip && !isWithin(request.address, ip)) return false;
  if (asksWhoCalls(match) && !matchesCaller(match, request)) return false;
  if ((header ?? query ?? cookie ?? body) === undefined) return true;
  return matchesFields(match, request, standard);
}

function matchesFields(match: Match, request: PolicyRequest, standard: Standard): boolean {
  return FIELD_KINDS.every(
    (kind) =>
      match[kind]?.some((all) => all.every((each) => standard.field(request, kind, each))) ?? true,
  );
}

function matchesCaller(match: Match, { identity }: PolicyRequest): boolean {
  if (match.caller && (match.caller === 'known') !== (identity !== undefined)) return false;
  return (['consumer', 'tenant', 'plan'] as const).every((kind) => {
    const [wanted, name] = [match[kind], identity?.[kind]];
    return wanted === undefined || (name !== undefined && holdsExactly(name, wanted));
  });
}

function matchesHost(host: string, wanted: readonly Wanted[]): boolean {
  return wanted.some((each) => {
    if (typeof each !== 'string') return each.test(host);
    return each.startsWith('*.') ? host.endsWith(each.slice(1)) : host === each;
  });
}
