import type { Tally } from '../admission/admission.ts';
import type { AdmitOptions } from '../admission/admitter.ts';
import type { SettledCharge } from '../admission/settlement.ts';
import { MAX_KEY_LENGTH } from '../core/key.ts';
import { hasSlots, UNLIMITED } from '../core/limit.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import { escapesMetering, isFree } from '../metering/llm/requests.ts';
import type { BodyFields, BodyNeeds } from './body-fields.ts';
import { hasTooManyParts } from './head-limits.ts';
import { type Identified, identify, type Unclear, withVouched } from './identity.ts';
import { KEY_PREFIX, presentedAt } from './key-places.ts';
import { MAX_KEYS_PER_LIMIT } from './keys.ts';
import { asksWhoCalls, type Match, matchAny, matchesStrictly, mayMatchByForm } from './match.ts';
import { METHOD_FIELD } from './overrides.ts';
import { BURIED } from './presented.ts';
import { PolicyRequest, type SentRequest } from './request.ts';
import { type Destination, destinationOf } from './routes.ts';
import { allowanceOf, costOf, type Rule } from './rule.ts';
import { candidatesAmong } from './rule-index.ts';
import type { Cors, PolicySettings } from './settings.ts';

/** Long paths are refused, because matching may read an unusual path in dozens of ways. */
export const MAX_PATH_LENGTH = 8192;

/** What a policy makes of one request. It is what `admit` takes, and it charges nothing itself. */
export class Evaluation implements AdmitOptions {
  readonly request: PolicyRequest;
  readonly maxWaiting: number;
  charges: SettledCharge[] = [];
  /** Set if the request is turned away, whatever its limits say. */
  fault: FaultCode | undefined = undefined;
  /** Whether it is a browser's preflight from an allowed origin, which the front answers itself. */
  isPreflight = false;
  destination: Destination | undefined = undefined;
  exemption: Match | undefined = undefined;
  /** The rules that wait for the body. Until `takeBody`, the charges are only those by address. */
  bodyRules: Rule[] | undefined = undefined;
  /** What limits that are lifted for its caller would have charged, for the usage history. */
  unlimited: SettledCharge[] | undefined = undefined;
  tally: Tally | undefined = undefined;
  /** With the fault BANNED, how long that has left. */
  banMs = 0;
  /** Whether it asks for its own balances, which the front answers itself. */
  isQuotaQuery = false;
  private awaitsBody: boolean;
  /** Whether a limit by method waits for the body. */
  private readsMethod = false;

  constructor(
    readonly policy: PolicySettings,
    sent: SentRequest,
    private readonly observer: Observer,
  ) {
    this.request = new PolicyRequest(sent, policy.trustedProxies, observer, policy.addressHeader);
    this.maxWaiting = policy.maxWaiting;
    this.awaitsBody = sent.hasBody === true;
  }

  /** The entry of `public` that lets it through without a key. */
  get publicEntry(): Match | undefined {
    return this.policy.public.find((match) => matchesStrictly(match, this.request));
  }

  /** What the rules that wait for the body want of it. */
  get bodyNeeds(): BodyNeeds {
    const rules = this.bodyRules ?? [];
    return {
      fields: [
        ...rules.flatMap(({ bodyFields }) => bodyFields),
        ...(this.readsMethod ? [METHOD_FIELD] : []),
      ],
      estimatesTokens: rules.some(({ tokens }) => tokens),
    };
  }

  run(): this | Promise<this> {
    const { policy, request, observer } = this;
    const { sent } = request;
    // A gateway counts every ignored header, even if no limit goes by address.
    if (sent.forwardedFor && policy.routes) request.isFromProxy();
    // Preflights are never limited. A page cannot read a refusal of one, and charging one would
    // spend the token that the real request needs.
    this.isPreflight = policy.cors !== undefined && isPreflight(policy.cors, request);
    if (this.isPreflight) return this;
    this.isQuotaQuery =
      policy.quotaPath !== undefined && matchesStrictly(policy.quotaPath, request);
    this.fault = sent.fault ?? (this.isQuotaQuery ? undefined : this.route());
    if (this.fault || this.isBanned()) return this;
    this.exemption = policy.exempt.find(
      (match) => !asksWhoCalls(match) && matchesStrictly(match, request),
    );
    if (this.exemption && !this.isQuotaQuery) return this;

    const identity = identify(policy, request, observer);
    if (!(identity instanceof Promise)) return this.priceFor(identity);
    return identity.then(
      (verified) => this.priceFor(verified),
      (error: Error) => {
        observer.keysUnavailable?.(error);
        if (!this.needsCredential()) return this.priceFor(undefined);
        this.fault = 'KEYS_UNAVAILABLE';
        return this;
      },
    );
  }

  /** Prices the request now that its body has been read, or has turned out not to be readable. */
  takeBody(body: BodyFields | FaultCode): this {
    const isEnforced = this.bodyRules?.some(
      (rule) => !rule.limit.shadow && allowanceOf(rule, this.request.identity) !== UNLIMITED,
    );
    this.bodyRules = undefined;
    this.awaitsBody = false;
    if (typeof body !== 'string') this.request.body = body;
    else if (isEnforced) return this.turnAway(body);
    if (this.readsMethod) this.request.readMethodsInForm();
    return this.priceAll();
  }

  private route(): FaultCode | undefined {
    const { policy, request } = this;
    const { routes, maxPathLength } = policy;
    if (maxPathLength && request.paths.reduce((sum, path) => sum + path.length, 0) > maxPathLength)
      return 'PATH_TOO_LONG';
    if (hasTooManyParts(request)) return 'TOO_MANY_VALUES';
    const destination = routes && destinationOf(routes, request);
    if (typeof destination === 'string') return destination;
    this.destination = destination;
    return undefined;
  }

  private isBanned(): boolean {
    const { policy, request } = this;
    this.banMs = policy.directory?.banOn?.(() => request.address, request.identity) ?? 0;
    if (this.banMs > 0) this.fault = 'BANNED';
    return this.banMs > 0;
  }

  /** A key that this node does not know may be a customer's, while it has yet to hear of those. */
  private mayBeUnheardOf(): boolean {
    const { policy, request } = this;
    const keys = policy.apiKeyIn
      .map((place) => presentedAt(request, place))
      .flatMap((each) => (typeof each === 'symbol' ? [] : each.offered));
    return this.needsCredential()
      ? keys.length > 0
      : keys.some((key) => key.startsWith(KEY_PREFIX));
  }

  private needsCredential(): boolean {
    return this.policy.refusesUnknown && this.publicEntry === undefined;
  }

  private priceFor(holder: Identified | Unclear): this {
    const { policy, request } = this;
    if (typeof holder === 'symbol') {
      // A 400 would tell a stranger that one of its many words was a key.
      const isGuess = holder === BURIED && this.needsCredential();
      return this.turnAway(isGuess ? 'UNKNOWN_CALLER' : 'AMBIGUOUS_CREDENTIALS');
    }
    const { vouched } = request.sent;
    request.identity = vouched ? withVouched(policy, holder, vouched) : holder;
    if (!request.identity) {
      if (policy.directory?.isIncomplete && this.mayBeUnheardOf())
        return this.turnAway('CUSTOMERS_UNAVAILABLE');
      if (this.needsCredential()) return this.turnAway('UNKNOWN_CALLER');
    }
    this.tally =
      request.identity && !this.isQuotaQuery
        ? policy.directory?.tallyOf?.(request.identity)
        : undefined;
    if (request.identity && this.isBanned()) return this;
    if (this.isQuotaQuery) {
      this.awaitsBody = false;
      this.price(addressRules(policy).filter(({ bodyFields }) => bodyFields.length === 0));
      return this;
    }
    this.exemption = policy.exempt.find(
      (match) => asksWhoCalls(match) && matchesStrictly(match, request),
    );
    return this.exemption ? this : this.priceAll();
  }

  private priceAll(): this {
    const { policy, request } = this;
    const fault = this.price(candidatesAmong(policy.rules, request));
    if (fault === undefined) {
      if (this.bodyRules)
        this.price(addressRules(policy).filter(({ bodyFields }) => bodyFields.length === 0));
      return this;
    }
    this.bodyRules = undefined;
    // Reading a body is work that must not be free.
    if (policy.refusesUnknown || (request.sent.hasBody && !this.awaitsBody))
      return this.turnAway(fault);
    this.fault = fault;
    this.charges = [];
    return this;
  }

  /** The answer shows whether a guessed key was right, so it is charged, and never refunded. */
  private turnAway(fault: FaultCode): this {
    this.fault = fault;
    this.awaitsBody = false;
    this.request.identity = undefined;
    this.price(addressRules(this.policy).filter(({ tokens }) => !tokens));
    this.charges = this.charges.map(({ limit, key, cost }) => ({ limit, key, cost }));
    return this;
  }

  /** Sets the charges. Keys that are too many or too long are cut short, and give a fault. */
  private price(rules: readonly Rule[]): FaultCode | undefined {
    const { request } = this;
    let fault: FaultCode | undefined;
    this.charges = [];
    this.unlimited = undefined;
    for (const rule of rules) {
      const limit = allowanceOf(rule, request.identity);
      if (limit === UNLIMITED && this.tally === undefined) continue;
      const hits = matchAny(rule.match, request);
      if (hits.length === 0 && this.awaitsBody && mayMatchByForm(rule.match, request)) {
        this.readsMethod = true;
        this.bodyRules ??= [];
        if (rule.bodyFields.length > 0) this.bodyRules = [...this.bodyRules, rule];
      }
      if (hits.length === 0 || isExcepted(rule, request)) continue;
      if (rule.tokens && limit !== UNLIMITED && !limit.shadow && escapesMetering(request))
        fault ??= 'CANNOT_METER';
      if (rule.tokens && isFree(request)) continue;
      if (this.awaitsBody && rule.bodyFields.length > 0) {
        this.bodyRules = [...(this.bodyRules ?? []), rule];
        continue;
      }
      if (limit === UNLIMITED) {
        const charge = {
          limit: rule.limit,
          key: '',
          cost: costOf(rule, request),
          settlement: rule.settlement,
        };
        this.unlimited = [...(this.unlimited ?? []), charge];
        continue;
      }
      let keys = rule.keysOf(request, hits);
      const misfit =
        faultOf(keys) ?? (rule.bodyFields.length > 0 ? faultOfBody(rule, request) : undefined);
      if (misfit) {
        keys = [
          ...new Set(keys.slice(0, MAX_KEYS_PER_LIMIT).map((key) => key.slice(0, MAX_KEY_LENGTH))),
        ];
        if (!limit.shadow) fault ??= misfit;
      }
      const { settlement } = rule;
      const cost = costOf(rule, request);
      for (const key of keys) this.charges.push({ limit, key, cost, settlement });
    }
    return fault;
  }
}

/**
 * The rate limits by address, which slow the guessing of keys. Others are left out, so that a
 * stranger cannot spend what real callers share.
 */
export function addressRules({ rules }: Pick<PolicySettings, 'rules'>): Rule[] {
  return rules.filter(({ by, limit }) => !hasSlots(limit) && by.some(({ kind }) => kind === 'ip'));
}

function faultOf(keys: readonly string[]): FaultCode | undefined {
  for (const key of keys) if (key.length > MAX_KEY_LENGTH) return 'KEY_TOO_LONG';
  return keys.length > MAX_KEYS_PER_LIMIT ? 'TOO_MANY_VALUES' : undefined;
}

function faultOfBody({ by }: Rule, { body }: PolicyRequest): FaultCode | undefined {
  return by.some(({ kind, name }) => kind === 'body' && !body.knows(name))
    ? 'KEY_TOO_LONG'
    : undefined;
}

export function isExcepted({ except }: Rule, request: PolicyRequest): boolean {
  return except.length > 0 && except.some((match) => matchesStrictly(match, request));
}

export function allowsOrigin({ origins }: Cors, request: PolicyRequest): boolean {
  return origins.includes('*') || origins.includes(request.headers('origin').join());
}

function isPreflight(cors: Cors, request: PolicyRequest): boolean {
  if (request.method !== 'OPTIONS') return false;
  return (
    request.headers('access-control-request-method').some(Boolean) && allowsOrigin(cors, request)
  );
}
