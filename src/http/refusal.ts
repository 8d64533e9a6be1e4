import type { Decision, Outcome } from '../core/decision.ts';
import { amountOf } from '../core/money.ts';
import { toWire } from '../core/text.ts';
import { faultAnswer, type HttpAnswer, jsonAnswer } from './answers.ts';
import type { HeaderList } from './fields.ts';
import { headersNamed } from './fields.ts';
import { headerText } from './quota-headers.ts';

/** A team's own answer to a refused request. Its texts may hold `{retryAfter}`, `{limit}` and `{requestId}`. */
export interface Refusal {
  readonly status?: number | undefined;
  /** Names in lower case, and values as they go on the wire. */
  readonly headers?: ReadonlyMap<string, string> | undefined;
  readonly body?: { readonly text: string; readonly isJson: boolean } | undefined;
}

/** What a refusal is worded from. */
export interface Refused extends Pick<Decision, 'reason' | 'limitedBy' | 'retryAfterMs'> {
  readonly outcomes: readonly Outcome[];
}

const CAUSES = {
  'rate-limited': ['RATE_LIMIT_EXCEEDED', 'Rate limit exceeded.'],
  'table-full': ['RATE_LIMIT_EXCEEDED', 'The limit has too many callers to count yours exactly.'],
  overloaded: ['OVERLOADED', 'The server has no room for this request.'],
} as const;
const PLACEHOLDER = /\{(retryAfter|limit|requestId)\}/g;

/** The answer to a request that a limit refuses. It takes `quota` over, and adds to it. */
export function refusalAnswer(
  decision: Refused,
  quota: HeaderList,
  requestId: string,
  own: Refusal | undefined,
): HttpAnswer {
  if (decision.reason === 'never-fits') return neverFitsAnswer(decision, quota, requestId, own);
  if (decision.reason === 'out-of-credits') return outOfCreditsAnswer(decision, quota, requestId);
  if (decision.reason === 'store-unavailable')
    return faultAnswer('STORE_UNAVAILABLE', [], requestId);
  const seconds = Math.ceil(decision.retryAfterMs / 1000);
  const limit = decision.limitedBy as string;
  const [code, cause] = CAUSES[decision.reason ?? 'rate-limited'];
  quota.push('retry-after', `${seconds}`, 'x-request-id', requestId);
  const usual = jsonAnswer(
    429,
    quota,
    `{"error":{"code":"${code}","message":"${cause} Retry in ${seconds} s.","retryAfter":${seconds},"limit":"${inJson(limit)}","requestId":"${requestId}"}}`,
  );
  return own ? restated(usual, own, { retryAfter: `${seconds}`, limit, requestId }) : usual;
}

/** No wait will help, and a team's own refusal speaks of a rate, so that is not used. */
function outOfCreditsAnswer(
  { limitedBy: limit }: Refused,
  quota: HeaderList,
  requestId: string,
): HttpAnswer {
  const error = {
    code: 'OUT_OF_CREDITS',
    message: 'There are not enough credits left.',
    limit,
    requestId,
  };
  return jsonAnswer(402, [...quota, 'x-request-id', requestId], toWire(JSON.stringify({ error })));
}

function neverFitsAnswer(
  { outcomes }: Refused,
  quota: HeaderList,
  requestId: string,
  own: Refusal | undefined,
): HttpAnswer {
  const { limit, cost, beyond } = outcomes.find(
    (each) => !each.limit.shadow && each.retryAfterMs === Number.POSITIVE_INFINITY,
  ) as Outcome;
  const most = limit.capacity + limit.queue + (beyond?.limit.capacity ?? 0);
  const message = `The request costs ${amountOf(limit, cost)}, and the limit ${limit.name} never allows more than ${amountOf(limit, most)} at once.`;
  const error = { code: 'COST_EXCEEDS_LIMIT', message, limit: limit.name, requestId };
  const usual = jsonAnswer(
    403,
    [...quota, 'x-request-id', requestId],
    toWire(JSON.stringify({ error })),
  );
  // A limit of zero is the team's own way to refuse. Otherwise the caller must learn to send less.
  return own && most === 0
    ? restated(usual, withoutWait(own), { limit: limit.name, requestId })
    : usual;
}

/** Leaves out the parts that tell of a wait, for a request that no wait will help. */
function withoutWait({ status, headers = new Map(), body }: Refusal): Refusal {
  const tellsOfWait = (text = ''): boolean => text.includes('{retryAfter}');
  const losesBody = tellsOfWait(body?.text);
  const kept = [...headers].filter(
    ([name, value]) => !tellsOfWait(value) && !(losesBody && name === 'content-type'),
  );
  return { status, headers: new Map(kept), body: losesBody ? undefined : body };
}

function restated(usual: HttpAnswer, own: Refusal, values: Record<string, string>): HttpAnswer {
  const fill = (template: string, asText: (value: string) => string): string =>
    template.replace(PLACEHOLDER, (_, name: string) => asText(values[name] as string));
  const set = new Map<string, string>();
  if (own.body && !own.body.isJson) set.set('content-type', 'text/plain; charset=utf-8');
  for (const [name, value] of own.headers ?? []) set.set(name, fill(value, headerText));
  const type = set.get('content-type') ?? 'json';
  const asText = /json/i.test(type) ? inJson : /html|xml/i.test(type) ? inMarkup : toWire;
  const body = own.body ? fill(own.body.text, asText) : usual.body;
  set.set('content-length', `${body.length}`);
  const kept = headersNamed(usual.headers, (name) => !set.has(name));
  return { status: own.status ?? usual.status, headers: [...kept, ...[...set].flat()], body };
}

const inJson = (text: string): string =>
  /^[\w .-]*$/.test(text) ? text : toWire(JSON.stringify(text).slice(1, -1));

const inMarkup = (text: string): string =>
  toWire(text.replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`));
