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
  readonly name?: string;
  readonly cost?: number;
}

const NUMBER = /^\d+(\.\d+)?$/;
// Date.parse alone would make a date of "-1" or "soon 5".
const HTTP_DATE = /^[a-z]{3,9},? .* \d\d:\d\d:\d\d (GMT|UTC|[+-]\d{4}|\d{4})$/i;
const RFC_3339 = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i;
const MAX_FIELD_LENGTH = 4096;
// Joined once: a name that is built for each response costs more than the rest of a call.
const SEPARATE_FORMS = ['ratelimit', 'x-ratelimit', 'x-rate-limit'].map((prefix) => ({
  remaining: `${prefix}-remaining`,
  reset: `${prefix}-reset`,
  limit: `${prefix}-limit`,
}));

type Names = (typeof SEPARATE_FORMS)[number];

/** Undefined if it is missing or nonsense. */
export function retryAfterMs(headers: Headers): number | undefined {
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
  // A response from a cache tells of an earlier time, and perhaps of another caller.
  if (quota === undefined || (!refused && Number(headers.get('age')) > 0)) return undefined;
  const policies = field(headers, 'ratelimit-policy');
  return policies === undefined ? quota : { ...quota, policy: policyOf(quota, policies) };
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
  return { remaining, limit, resetMs, statedReset: time ?? resetMs };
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

function field(headers: Headers, name: string): string | undefined {
  const text = headers.get(name);
  return text === null || text.length > MAX_FIELD_LENGTH ? undefined : text;
}

/** Envoy follows a limit with its policies, as in `10, 10;w=60`. */
function firstCount(text: string | undefined): number | undefined {
  const digits = text && /^(\d+)(\.\d+)?($|[,;])/.exec(text)?.[1];
  return digits ? Number(digits) : undefined;
}

/** Undefined for a number too small to be a time, which is then a wait. */
function epochMsOf(number: number): number | undefined {
  if (number >= 1e12) return number;
  return number >= 1e9 ? number * 1000 : undefined;
}

function readDate(text: string): number | undefined {
  if (!HTTP_DATE.test(text) && !RFC_3339.test(text)) return undefined;
  // The asctime form ends with its year, and is in GMT without saying so.
  return Date.parse(/ \d{4}$/.test(text) ? `${text} GMT` : text) || undefined;
}

/** By the server's clock, if the response shows it. */
function msUntil(time: number | undefined, headers: Headers): number | undefined {
  if (time === undefined) return undefined;
  return Math.max(0, time - (readDate(field(headers, 'date') ?? '') ?? Date.now()));
}
