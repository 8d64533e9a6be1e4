import { field, firstCount, msUntil, NUMBER, readDate } from './header-values.ts';
import { type Gauge, readGauges } from './llm-headers.ts';

/** What a response says of its caller's quota. */
export interface Quota {
  /** In calls. */
  readonly remaining: number | undefined;
  readonly limit: number | undefined;
  readonly resetMs: number | undefined;
  /** The reset as it was stated, a time or a wait, which compares exactly with the last one. */
  readonly statedReset: number | undefined;
  /** The sustained rate. */
  readonly policy?: { readonly calls: number; readonly windowMs: number } | undefined;
  /** The name of its policy, in lower case, and the cost of a call, in the drafts that have them. */
  readonly name?: string | undefined;
  readonly cost?: number;
  /** From a provider of language models, whose tokens are yet to be turned into calls. */
  readonly gauges?: readonly Gauge[];
  /** The time in which one call is earned, where the headers give it away. */
  readonly intervalMs?: number | undefined;
}

// Joined once: a name that is built for each response costs more than the rest of a call.
const SEPARATE_FORMS = ['ratelimit', 'x-ratelimit', 'x-rate-limit'].map((prefix) => ({
  remaining: `${prefix}-remaining`,
  reset: `${prefix}-reset`,
  limit: `${prefix}-limit`,
}));

type Names = (typeof SEPARATE_FORMS)[number];

/** Undefined if it is missing or nonsense. */
export function retryAfterMs(headers: Headers): number | undefined {
  const exact = field(headers, 'retry-after-ms');
  if (exact !== undefined && NUMBER.test(exact)) return Number(exact);
  const text = field(headers, 'retry-after');
  if (text === undefined) return undefined;
  // Two limiters in a row may each add their own.
  const waits = text.split(/, */);
  if (waits.every((wait) => NUMBER.test(wait))) return Math.max(...waits.map(Number)) * 1000;
  return msUntil(readDate(text), headers);
}

/** Reads the newest form that the response has. A reset alone matters only to a call that was refused. */
export function readQuota(
  headers: Headers,
  resetUnitMs: number,
  refused = false,
): Quota | undefined {
  const combined = field(headers, 'ratelimit');
  let quota = combined === undefined ? undefined : readCombined(combined);
  for (const names of SEPARATE_FORMS) quota ??= readSeparate(headers, names, resetUnitMs, refused);
  quota ??= readProvider(headers);
  // A response from a cache tells of an earlier time, and perhaps of another caller.
  if (quota === undefined || (!refused && Number(headers.get('age')) > 0)) return undefined;
  const policies = field(headers, 'ratelimit-policy');
  return policies === undefined ? quota : { ...quota, policy: policyOf(quota, policies) };
}

/** What tells a server's limits apart: a name, or else their numbers. Empty if it shows none. */
export function limitIdOf(quota: Quota | undefined): string {
  if (quota?.remaining === undefined) return '';
  return quota.name || `${quota.limit ?? '?'}/${quota.policy?.windowMs ?? '?'}`;
}

/** With no stated limit, all that shows is whether a quota is spent. */
const shareLeft = ({ remaining, limit }: Gauge): number => remaining / (limit || remaining || 1);

/** Until the cost of a call is known, the emptiest of its quotas speaks for all, and of two such the later to reset. */
function readProvider(headers: Headers): Quota | undefined {
  const gauges = readGauges(headers);
  if (gauges === undefined) return undefined;
  const { remaining, limit, resetMs } = gauges.reduce((a, b) =>
    (shareLeft(b) - shareLeft(a) || a.resetMs - b.resetMs) < 0 ? b : a,
  );
  const name = gauges.map((gauge) => gauge.limit).join(' ');
  return { remaining, limit, resetMs, statedReset: undefined, name, gauges };
}

function policyOf({ name, cost = 1 }: Quota, text: string): Quota['policy'] {
  const items = itemsOf(text);
  const item = items.length === 1 ? items[0] : items.find((each) => each.name === name);
  const tokens = item && (parameterOf(item.parameters, 'q') ?? firstCount(item.name));
  const seconds = item && parameterOf(item.parameters, 'w');
  return tokens && seconds ? { calls: tokens / cost, windowMs: seconds * 1000 } : undefined;
}

/** The members of a structured field's list. Their parameters have no strings or bytes left. */
function itemsOf(text: string): { name: string; parameters: string }[] {
  return (text.match(/(?:"(?:[^"\\]|\\.)*"|[^,"])+/g) ?? []).map((item) => ({
    name: (/^ *"?((?<=")[^"]*|[^;]*)/.exec(item)?.[1] ?? '').toLowerCase(),
    parameters: item.replace(/"(?:[^"\\]|\\.)*"|:[\w+/=]*:/g, ''),
  }));
}

function parameterOf(parameters: string, names: string): number | undefined {
  return firstCount(
    new RegExp(`(?:^|[;,]) *(?:${names})=(\\d+) *(?:$|[;,])`).exec(parameters)?.[1],
  );
}

function readSeparate(
  headers: Headers,
  names: Names,
  resetUnitMs: number,
  refused: boolean,
): Quota | undefined {
  const remaining = firstCount(field(headers, names.remaining));
  if (remaining === undefined && !refused) return undefined;
  const reset = field(headers, names.reset) ?? '';
  const number = NUMBER.test(reset) ? Number(reset) : undefined;
  const time = number === undefined ? readDate(reset) : epochMsOf(number);
  const resetMs = msUntil(time, headers) ?? (number && number * resetUnitMs);
  if (remaining === undefined && resetMs === undefined) return undefined;
  const limit = firstCount(field(headers, names.limit));
  // As GitHub and Discord name their limits.
  const name = field(headers, 'x-ratelimit-resource') ?? field(headers, 'x-ratelimit-bucket');
  return { remaining, limit, resetMs, statedReset: time ?? resetMs, name };
}

/** The one dictionary of draft 7, or the tightest of the later drafts' list of policies. */
function readCombined(text: string): Quota | undefined {
  const isDictionary = /^[^"]*\breset=/.test(text);
  const items = isDictionary ? [{ name: '', parameters: text }] : itemsOf(text);
  const quotas = items.flatMap(({ name, parameters }): Quota[] => {
    const parameter = (names: string): number | undefined => parameterOf(parameters, names);
    const cost = parameter('c') || 1;
    const [tokens, seconds] = [parameter('remaining|r|a'), parameter('reset|t|w')];
    if (tokens === undefined && parameter('reset') === undefined) return [];
    const remaining = tokens && Math.floor(tokens / cost);
    const resetMs = seconds && seconds * 1000;
    return [{ remaining, limit: parameter('limit'), resetMs, statedReset: resetMs, name, cost }];
  });
  return quotas.sort(
    (a, b) => (a.remaining ?? 0) - (b.remaining ?? 0) || (b.resetMs ?? 0) - (a.resetMs ?? 0),
  )[0];
}

/** Undefined for a number too small to be a time, which is then a wait. */
function epochMsOf(number: number): number | undefined {
  if (number >= 1e12) return number;
  return number >= 1e9 ? number * 1000 : undefined;
}
