import { SECOND } from '../core/clock.ts';
import { type Decision, type Outcome, tightestOf } from '../core/decision.ts';
import { hasSlots, type Limit } from '../core/limit.ts';
import { fromMillionths } from '../core/money.ts';
import type { HeaderList } from './fields.ts';

export const HEADER_STYLES = ['x-ratelimit', 'draft-6', 'draft-11', 'draft-12'] as const;
export type HeaderStyle = (typeof HEADER_STYLES)[number];

type Writer = (headers: HeaderList, decision: Decision, tightest: Outcome) => void;

const resetTimeOf = ({ at }: Decision, resetMs: number): string =>
  `${Math.ceil((Math.floor(at) + resetMs) / 1000)}`;

const WRITERS: Record<HeaderStyle, Writer> = {
  'x-ratelimit'(headers, decision, { limit, remaining, resetMs }) {
    headers.push(
      'x-ratelimit-limit',
      `${limit.capacity}`,
      'x-ratelimit-remaining',
      `${remaining}`,
      'x-ratelimit-reset',
      resetTimeOf(decision, resetMs),
    );
  },
  'draft-6'(headers, decision, tightest) {
    headers.push('ratelimit-limit', `${tightest.limit.capacity}`);
    headers.push('ratelimit-remaining', `${tightest.remaining}`);
    headers.push('ratelimit-reset', `${secondsInForce(tightest, decision)}`);
    headers.push(
      'ratelimit-policy',
      listOf(decision, ({ limit }) => (hasSlots(limit) ? `${limit.count}` : quotaOf(limit))),
    );
  },
  'draft-11'(headers, decision) {
    writeNamedLists(headers, decision, (o) => `r=${o.remaining};t=${secondsInForce(o, decision)}`);
  },
  'draft-12'(headers, decision) {
    writeNamedLists(headers, decision, (outcome) => {
      const cost = outcome.cost === 1 ? '' : `;c=${outcome.cost}`;
      return `a=${outcome.remaining};w=${secondsInForce(outcome, decision)}${cost}`;
    });
  },
};

/** The headers that tell a caller its quota. There are none when only shadow limits applied. */
export function quotaHeaders(
  decision: Decision | undefined,
  styles: readonly HeaderStyle[],
): HeaderList {
  const headers: HeaderList = [];
  if (decision === undefined) return headers;
  const { outcomes } = decision;
  const hasMoney = outcomes.some(isInMoney);
  const tightest = tightestOf(hasMoney ? outcomes.filter((each) => !isInMoney(each)) : outcomes);
  if (tightest) for (const style of styles) WRITERS[style](headers, decision, tightest);
  const budget = hasMoney && styles.length > 0 && tightestOf(outcomes.filter(isInMoney));
  if (budget) writeBudget(headers, decision, budget);
  return headers;
}

const isInMoney = ({ limit }: Outcome): boolean => limit.currency !== undefined;

/** The usual headers hold whole numbers, which clients pace their requests by, so money has its own. */
function writeBudget(
  headers: HeaderList,
  decision: Decision,
  { limit, remaining, resetMs }: Outcome,
): void {
  headers.push('x-budget-limit', `${fromMillionths(limit.capacity)}`);
  headers.push('x-budget-remaining', `${fromMillionths(remaining)}`);
  headers.push('x-budget-currency', `${limit.currency}`);
  headers.push('x-budget-reset', resetTimeOf(decision, resetMs));
}

function writeNamedLists(
  headers: HeaderList,
  decision: Decision,
  parametersOf: (outcome: Outcome) => string,
): void {
  headers.push(
    'ratelimit-policy',
    listOf(
      decision,
      ({ limit }) => `${nameOf(limit)};q=${hasSlots(limit) ? slotsOf(limit) : quotaOf(limit)}`,
    ),
  );
  headers.push(
    'ratelimit',
    listOf(decision, (o) => `${nameOf(o.limit)};${parametersOf(o)}`),
  );
}

function listOf({ outcomes }: Decision, itemOf: (outcome: Outcome) => string): string {
  const isListed = ({ limit }: Outcome, i: number): boolean =>
    !limit.shadow && !limit.fairQueue && !limit.currency && limit !== outcomes[i - 1]?.limit;
  return outcomes.filter(isListed).map(itemOf).join(', ');
}

/** A structured field's string, which holds printable ASCII alone. */
function nameOf({ name }: Limit): string {
  const toHex = (text: string): string => encodeURIComponent(text.toWellFormed()).toLowerCase();
  return JSON.stringify(name.replace(/[^ -~]+/g, toHex));
}

const slotsOf = ({ count }: Limit): string => `${count};qu="concurrent-requests"`;

/** The sustained rate. The drafts count windows in whole seconds. */
function quotaOf({ count, period }: Limit): string {
  const seconds = Math.ceil(period / SECOND);
  return `${period % SECOND === 0 ? count : Math.floor((count * seconds * SECOND) / period)};w=${seconds}`;
}

/** How long the remaining figure binds. The drafts want it to end no later than Retry-After. */
function secondsInForce({ resetMs, retryAfterMs }: Outcome, decision: Decision): number {
  const ms = retryAfterMs > 0 ? Math.min(retryAfterMs, resetMs) : resetMs - decision.delayMs;
  return Math.max(0, Math.ceil(ms / 1000));
}

const QUOTA_HEADER =
  /^(x-rate-?limit-(limit|remaining|reset)|ratelimit(-limit|-remaining|-reset|-policy|-partition)?)$/;

/** Whether a lower-case name is part of a set of quota headers, in any style. */
export function isQuotaHeader(name: string): boolean {
  return QUOTA_HEADER.test(name);
}

/** The least that any of these quota headers says remains. `Infinity` if none says. */
export function leastRemaining(headers: HeaderList): number {
  let least = Number.POSITIVE_INFINITY;
  for (let i = 0; i < headers.length; i += 2) {
    const [name, value] = [headers[i] as string, headers[i + 1] as string];
    if (name !== 'ratelimit' && !name.endsWith('limit-remaining')) continue;
    const figures = name === 'ratelimit' ? /(?:^|[;,])\s*(?:r|a|remaining)=(\d+)/g : /^\s*(\d+)/g;
    for (const [, digits] of value.matchAll(figures)) least = Math.min(least, Number(digits));
  }
  return least;
}

/** Sets the quota headers, unless an earlier limiter on the same response has set tighter ones. */
export function setQuota(
  quota: HeaderList,
  head: { getHeader(name: string): unknown; setHeader(name: string, value: string): unknown },
): void {
  if (quota.length > 0 && head.getHeader(quota[0] as string) != null) {
    const earlier = quota.map((text, i) =>
      i % 2 === 0 ? text : `${head.getHeader(quota[i - 1] as string)}`,
    );
    if (leastRemaining(earlier) < leastRemaining(quota)) return;
  }
  for (let i = 0; i < quota.length; i += 2)
    head.setHeader(quota[i] as string, quota[i + 1] as string);
}

/** Any text as a header's value. What is not printable ASCII is percent-encoded, and so is `%`. */
export function headerText(text: string): string {
  return text.replace(/[^ -$&-~]+|^ | $/g, (run) => encodeURIComponent(run.toWellFormed()));
}
