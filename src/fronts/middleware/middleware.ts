import type { Limit } from '../../core/limit.ts';
import { type Observer, together } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import { readWholeNumber } from '../../core/values.ts';
import type { Caller } from '../../http/caller.ts';
import { Gate, type Proceed } from '../../http/gate.ts';
import { checkCost } from '../../limiter/charges.ts';
import { claim } from '../../limiter/claims.ts';
import { limitsFrom } from '../../limiter/create-limiter.ts';
import { type KeyOptions, valuesOrAddress } from '../../policy/keys.ts';
import {
  parseSettle,
  readHeaderStyles,
  readKeyOptions,
  readStatuses,
  readTrust,
  settlementOf,
} from '../../policy/options.ts';
import { createPolicy, type Policy } from '../../policy/policy.ts';
import type { SentRequest } from '../../policy/request.ts';
import { type Rule, ruleOf } from '../../policy/rule.ts';
import { memoryStore } from '../../stores/memory/memory-store.ts';
import type { Pricing, RateLimitOptions } from './options.ts';

/** A request, with the framework's own form of it, which the user's functions are given. */
export interface AppRequest<Request> extends SentRequest {
  readonly native: Request;
}

/** All of a middleware that does not depend on its framework. */
export class Middleware<Request> {
  private readonly store: Store;
  private readonly gate: Gate;
  private readonly policy: Policy;
  private readonly release: () => boolean;

  constructor(options: RateLimitOptions<Request>) {
    const {
      store = memoryStore(),
      metrics,
      skip,
      trustedProxies,
      ipv6Prefix,
      headers,
      maxWaiting,
      ...pricedLimits
    } = options;
    const { key, cost, settle, refundOn, ...rest } = pricedLimits;
    const written = 'limits' in rest ? Object.entries(rest.limits) : [];
    const plain = written.map(([name, { key, cost, settle, refundOn, ...limit }]) => [name, limit]);
    const limits = limitsFrom(
      'limits' in rest ? { ...rest, limits: Object.fromEntries(plain) } : rest,
      store,
    );
    const keyOptions = readKeyOptions(ipv6Prefix);
    this.policy = createPolicy({
      rules: limits.map((limit, i) => ruleFrom(limit, keyOptions, written[i]?.[1] ?? {}, options)),
      exempt: skip && [{ test: (sent) => ask('skip', skip, sent) === true }],
      trustedProxies: readOption('trustedProxies', trustedProxies, readTrust),
      headers: readOption('headers', headers, readHeaderStyles),
      maxWaiting: readOption('maxWaiting', maxWaiting, (value) => readWholeNumber(value, 0)),
    });
    this.store = store;
    this.release = claim(store, limits, { metrics });
    this.gate = new Gate(store, together(metrics, warnings()));
  }

  pass(request: AppRequest<Request>, caller: Caller, proceed: Proceed): void {
    this.gate.pass(this.policy, request, caller, proceed);
  }

  async close(): Promise<void> {
    if (this.release()) await this.store.close();
  }
}

function readOption<Value>(
  name: string,
  given: unknown,
  read: (given: unknown) => Value,
): Value | undefined {
  try {
    return given === undefined ? undefined : read(given);
  } catch (error) {
    throw new RangeError(`${name}: ${(error as Error).message}`);
  }
}

function ruleFrom<Request>(
  limit: Limit,
  keyOptions: KeyOptions,
  own: Pricing<Request>,
  common: Pricing<Request>,
): Rule {
  const key = own.key ?? common.key;
  const cost = own.cost ?? common.cost ?? 1;
  if (key !== undefined && typeof key !== 'function') {
    throw new TypeError('key must be a function of the request');
  }
  return ruleOf(limit, keyOptions, {
    keysOf:
      key &&
      valuesOrAddress(({ sent }) => valuesIn(ask('key', key, sent)), String, keyOptions.ipv6Prefix),
    cost: typeof cost === 'function' ? 1 : checkCost(cost),
    statedCost:
      typeof cost === 'function' ? (sent) => checkCost(ask('cost', cost, sent)) : undefined,
    settlement: settlementOf(
      readOption('settle', own.settle ?? common.settle, (value) => parseSettle(String(value))),
      readOption('refundOn', own.refundOn ?? common.refundOn, readStatuses),
    ),
  });
}

/** Calls one of the user's functions. */
function ask<Request>(
  name: string,
  read: (request: Request) => unknown,
  sent: SentRequest,
): unknown {
  const value = read((sent as AppRequest<Request>).native);
  if (!(value instanceof Promise)) return value;
  // Left alone, its rejection would end the process.
  value.catch(() => {});
  throw new TypeError(`${name} must answer at once, but gave a promise`);
}

/** Of several values, there is no telling which one the handler believes, so each is charged. */
function valuesIn(given: unknown): string[] {
  const values: unknown[] = Array.isArray(given) ? given.flat(Number.POSITIVE_INFINITY) : [given];
  // An empty list must not skip the limit.
  if (values.length === 0) return [''];
  return values.map((value) => {
    if (typeof value === 'number' || typeof value === 'string') return `${value}`;
    if (value == null) return '';
    throw new TypeError(
      `key must give a string, but gave ${Object.prototype.toString.call(value)}`,
    );
  });
}

/** Tells the console of each kind of mistake once. */
function warnings(): Observer {
  const warned = new Set<string>();
  const warn = (kind: string, message: string): void => {
    if (!warned.has(kind)) console.warn(`weirgate: ${message}`);
    warned.add(kind);
  };
  return {
    unreadableCost: ({ name }) =>
      warn('cost', `the settled cost for "${name}" is no number, so the estimate stands`),
    ignoredForwardedFor: (peer) =>
      warn(
        'proxy',
        `ignoring X-Forwarded-For from ${peer}. If that is your proxy, add it to trustedProxies`,
      ),
  };
}
