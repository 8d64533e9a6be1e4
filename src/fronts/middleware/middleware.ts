import type { Limit } from '../../core/limit.ts';
import type { Charge, Store } from '../../core/store.ts';
import { readChoice, readWholeNumber } from '../../core/values.ts';
import type { Caller } from '../../http/caller.ts';
import { Gate, type GateSettings, type Proceed } from '../../http/gate.ts';
import { checkCost, costTo } from '../../limiter/charges.ts';
import { claim } from '../../limiter/claims.ts';
import { limitsFrom } from '../../limiter/create-limiter.ts';
import {
  type Address,
  addressKey,
  clientAddress,
  isTrusted,
  parseRange,
  type Trust,
} from '../../policy/address.ts';
import { distinct, keysToCharge } from '../../policy/key-count.ts';
import { HEADER_STYLES } from '../../policy/policy.ts';
import {
  type ChargeOnTerms,
  parseSettle,
  parseStatuses,
  type Terms,
  termsOf,
} from '../../policy/terms.ts';
import { memoryStore } from '../../stores/memory/memory-store.ts';
import type { Pricing, RateLimitOptions } from './options.ts';

/** How to find where a request came from, in one framework. */
export interface Origin<Request> {
  peer(request: Request): Address;
  forwardedFor(request: Request): string | undefined;
}

interface Rule<Request> extends Pick<Pricing<Request>, 'key' | 'cost'> {
  readonly limit: Limit;
  readonly terms: Terms | undefined;
}

function ruleFrom<Request>(limit: Limit, pricing: Pricing<Request>): Rule<Request> {
  const { key, cost, settle, refundOn = [] } = pricing;
  if (key !== undefined && typeof key !== 'function')
    throw new TypeError('key must be a function of the request');
  if (typeof cost !== 'function') checkCost(cost ?? 1);
  const statuses = [refundOn].flat().map((status) => parseStatuses(String(status)));
  const header = settle === undefined ? undefined : parseSettle(String(settle));
  return { limit, key, cost, terms: termsOf(header, statuses) };
}

/** All of a middleware that does not depend on its framework. */
export class Middleware<Request> {
  private readonly origin: Origin<Request>;
  private readonly store: Store;
  private readonly gate: Gate;
  private readonly rules: Rule<Request>[];
  private readonly settings: GateSettings;
  private readonly trust: Trust;
  private readonly ipv6Prefix: number;
  private readonly skip: ((request: Request) => boolean) | undefined;
  private readonly release: () => boolean;
  private readonly warned = new Set<string>();

  constructor(options: RateLimitOptions<Request>, origin: Origin<Request>) {
    const {
      store = memoryStore(),
      key,
      cost,
      settle,
      refundOn,
      metrics,
      skip,
      trustedProxies = 0,
      ipv6Prefix = 64,
      headers = 'x-ratelimit',
      maxWaiting = 10_000,
      ...rest
    } = options;
    const written = 'limits' in rest ? Object.entries(rest.limits) : [];
    const plain = written.map(([name, { key, cost, settle, refundOn, ...limit }]) => [name, limit]);
    const limits = limitsFrom(
      'limits' in rest ? { ...rest, limits: Object.fromEntries(plain) } : rest,
      store,
    );
    this.rules = limits.map((limit, i) => {
      const own: Pricing<Request> = written[i]?.[1] ?? {};
      return ruleFrom(limit, {
        key: own.key ?? key,
        cost: own.cost ?? cost,
        settle: own.settle ?? settle,
        refundOn: own.refundOn ?? refundOn,
      });
    });
    const styles = [headers]
      .flat()
      .map((style) => readChoice(style, [...HEADER_STYLES, 'none'] as const));
    this.settings = {
      headers: styles.filter((style) => style !== 'none'),
      maxWaiting: readWholeNumber(maxWaiting, 0),
    };
    this.trust =
      typeof trustedProxies === 'number'
        ? readWholeNumber(trustedProxies, 0, 32)
        : [trustedProxies].flat().map((range) => parseRange(String(range)));
    this.ipv6Prefix = readWholeNumber(ipv6Prefix, 1, 128);
    this.skip = skip;
    this.origin = origin;
    this.store = store;
    this.gate = new Gate(store, {
      decided: (decision, charges) => metrics?.decided(decision, charges),
      rejected: (code) => metrics?.rejected(code),
      failed: (error) => metrics?.failed(error),
      unreadableCost: (limit) => {
        metrics?.unreadableCost(limit);
        this.warnOnce(
          'cost',
          `the settled cost for "${limit.name}" is no number, so the estimate stands`,
        );
      },
    });
    this.release = claim(store, limits, { metrics });
  }

  admit(request: Request, caller: Caller, proceed: Proceed): void {
    let charges: Charge[];
    try {
      charges = atOnce('skip', this.skip?.(request)) === true ? [] : this.chargesFor(request);
    } catch (error) {
      caller.fail(error);
      return;
    }
    this.gate.admit(charges, this.settings, caller, proceed);
  }

  async close(): Promise<void> {
    if (this.release()) await this.store.close();
  }

  private chargesFor(request: Request): ChargeOnTerms[] {
    const charges: ChargeOnTerms[] = [];
    for (const { limit, key: keyOf, cost: price = 1, terms } of this.rules) {
      const keys = keyOf
        ? this.ownKeys(atOnce('key', keyOf(request)), request)
        : [this.addressKey(request)];
      const cost = costTo(
        limit,
        typeof price === 'function' ? checkCost(atOnce('cost', price(request))) : price,
      );
      for (const key of keysToCharge(limit, keys)) charges.push({ limit, key, cost, terms });
    }
    return charges;
  }

  /** Of several values, there is no telling which one the handler believes, so each is charged. */
  private ownKeys(given: unknown, request: Request): string[] {
    if (!Array.isArray(given)) return [this.ownKey(given, request)];
    const values: unknown[] = given.flat(Number.POSITIVE_INFINITY);
    // An empty list must not skip the limit.
    if (values.length === 0) values.push(undefined);
    return distinct(values.map((value) => this.ownKey(value, request)));
  }

  /** As in the gateway, a value starts with `=`, and an address in its place with `@`. */
  private ownKey(value: unknown, request: Request): string {
    if (typeof value === 'number' || (typeof value === 'string' && value !== ''))
      return `=${value}`;
    if (value == null || value === '') return `@${this.addressKey(request)}`;
    throw new TypeError(
      `key must give a string, but gave ${Object.prototype.toString.call(value)}`,
    );
  }

  private addressKey(request: Request): string {
    const peer = this.origin.peer(request);
    const forwardedFor = this.origin.forwardedFor(request);
    if (forwardedFor === undefined) return addressKey(peer, this.ipv6Prefix);
    if (!isTrusted(peer, 0, this.trust)) {
      this.warnOnce(
        'proxy',
        `ignoring X-Forwarded-For from ${peer.text}. If that is your proxy, add it to trustedProxies`,
      );
    }
    return addressKey(clientAddress(peer, forwardedFor, this.trust), this.ipv6Prefix);
  }

  private warnOnce(kind: string, message: string): void {
    if (!this.warned.has(kind)) console.warn(`weirgate: ${message}`);
    this.warned.add(kind);
  }
}

function atOnce(name: string, value: unknown): unknown {
  if (!(value instanceof Promise)) return value;
  // Left alone, its rejection would end the process.
  value.catch(() => {});
  throw new TypeError(`${name} must answer at once, but gave a promise`);
}
