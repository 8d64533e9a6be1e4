export const NUMBER = /^\d+(\.\d+)?$/;
// Date.parse alone would make a date of "-1" or "soon 5".
const HTTP_DATE = /^[a-z]{3,9},? .* \d\d:\d\d:\d\d (GMT|UTC|[+-]\d{4}|\d{4})$/i;
const RFC_3339 = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)$/i;
const MAX_FIELD_LENGTH = 4096;

export function field(headers: Headers, name: string): string | undefined {
  const text = headers.get(name);
  return text === null || text.length > MAX_FIELD_LENGTH ? undefined : text;
}

/** Envoy follows a limit with its policies, as in `10, 10;w=60`. */
export function firstCount(text: string | undefined): number | undefined {
  const digits = text && /^(\d+)(\.\d+)?($|[,;])/.exec(text)?.[1];
  return digits ? Number(digits) : undefined;
}

export function readDate(text: string): number | undefined {
  if (!HTTP_DATE.test(text) && !RFC_3339.test(text)) return undefined;
  // The asctime form ends with its year, and is in GMT without saying so.
  return Date.parse(/ \d{4}$/.test(text) ? `${text} GMT` : text) || undefined;
}

/** By the server's clock, if the response shows it. */
export function msUntil(time: number | undefined, headers: Headers): number | undefined {
  if (time === undefined) return undefined;
  return Math.max(0, time - (readDate(field(headers, 'date') ?? '') ?? Date.now()));
}
