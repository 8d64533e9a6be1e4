import { isWithin, type Range } from './address.ts';
import { matchesPlainly, matchesReading, type PathPattern, type Reading } from './paths.ts';
import type { PolicyRequest } from './request.ts';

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

export interface Exemption extends Match {
  readonly ip?: readonly Range[] | undefined;
}

/** Which of a match's paths a request has, and the reading of its path that fitted. */
export interface Hit {
  readonly pattern?: PathPattern;
  readonly reading?: Reading;
}

const ANY_PATH: readonly Hit[] = [{}];
const NO_HITS: readonly Hit[] = [];

/** Errs towards matching: there is a hit for each way of reading the path that fits. */
export function matchLimit(match: Match, request: PolicyRequest): readonly Hit[] {
  if (!matchesBesidesPath(match, request, holdsLoosely)) return NO_HITS;
  if (match.path === undefined) return ANY_PATH;
  const hits: Hit[] = [];
  for (const reading of request.readings) {
    const pattern = match.path.find((candidate) => matchesReading(candidate, reading));
    if (pattern) hits.push({ pattern, reading });
  }
  return hits;
}

export function matchesRoute(match: Match, request: PolicyRequest): boolean {
  return (
    matchesBesidesPath(match, request, holdsLoosely) &&
    (match.path?.some((pattern) => matchesReading(pattern, request.readings[0] as Reading)) ?? true)
  );
}

/** Errs towards not matching: no spelling of a limited request may pass for an exempt one. */
export function isExempt(exemption: Exemption, request: PolicyRequest): boolean {
  return (
    (exemption.ip === undefined || isWithin(request.address, exemption.ip)) &&
    (exemption.path?.some((pattern) => matchesPlainly(pattern, request.path)) ?? true) &&
    matchesBesidesPath(exemption, request, holdsExactly)
  );
}

/** Upstreams answer HEAD with the work of a GET. */
export function effectiveMethod({ method }: PolicyRequest): string {
  return method === 'HEAD' ? 'GET' : method;
}

type ValueTest = (sent: string[], wanted: readonly string[]) => boolean;

function matchesBesidesPath(match: Match, request: PolicyRequest, test: ValueTest): boolean {
  const { method, host, header } = match;
  if (method && !method.includes(request.method) && !method.includes(effectiveMethod(request))) {
    return false;
  }
  if (host && !host.some((pattern) => matchesHost(pattern, request.host))) return false;
  if (header === undefined) return true;
  return header.some((conditions) =>
    conditions.every(({ name, values }) => {
      const sent = request.headers(name);
      return sent.length > 0 && (values === undefined || test(sent, values));
    }),
  );
}

function matchesHost(pattern: string, host: string): boolean {
  return pattern.startsWith('*.') ? host.endsWith(pattern.slice(1)) : host === pattern;
}

const holdsExactly: ValueTest = (sent, wanted) => sent.every((value) => wanted.includes(value));

/** Takes a value in any letter case, within a list, or with parameters after it. */
const holdsLoosely: ValueTest = (sent, wanted) => {
  const parts = sent.flatMap((value) => [value, ...value.split(/[,;]/)]);
  const spellings = new Set(parts.map((part) => part.trim().toLowerCase()));
  return wanted.some((value) => spellings.has(value.toLowerCase()));
};
