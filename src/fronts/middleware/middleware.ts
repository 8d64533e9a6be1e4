// This folder is the front inside an application. Each framework's file adapts its request and
// response, and `Middleware` does the rest.

import { Admitter } from '../../admission/admitter.ts';
import { Bans } from '../../admission/bans.ts';
import type { Decision } from '../../core/decision.ts';
import type { Limit } from '../../core/limit.ts';
import { together } from '../../core/observer.ts';
import { type Store, whenAnswered } from '../../core/store.ts';
import { takesClock } from '../../core/store-roles.ts';
import { Exchange } from '../../gate/exchange.ts';
import type { Responder } from '../../gate/responder.ts';
import { faultAnswer } from '../../http/answers.ts';
import type { HeaderList } from '../../http/fields.ts';
import { quotaHeaders } from '../../http/quota-headers.ts';
import { claim } from '../../limiter/claims.ts';
import { defaultStore } from '../../limiter/default-store.ts';
import { Origin } from '../../limiter/origin.ts';
import { liftedUnder, variantsOf } from '../../limiter/plans.ts';
import { StoreLimiter } from '../../limiter/store-limiter.ts';
import type { Identity } from '../../policy/directory.ts';
import type { Policy } from '../../policy/policy.ts';
import type { Rule } from '../../policy/rule.ts';
import { following } from './current-limiter.ts';
import { Lifetime, MADE_IN_HANDLER } from './lifetime.ts';
import type { Controls, InlineOptions, MiddlewareOptions, PolicyOptions } from './options.ts';
import { type AppRequest, checkFunction, Questions, wasSkipped } from './questions.ts';
import { type Setup, setupFromCode, setupFromPolicy } from './setup.ts';
import { type Shortcut, shortcutFor } from './shortcut.ts';
import { warnings } from './warnings.ts';

interface AppResponder extends Responder {
  /** `proceed`, for a request that the shortcut has admitted. Without it, none is. */
  passOn?(decision: Decision, quota: HeaderList): void;
}

/** All that a reload replaces. A request keeps the one that it began with. */
interface Running<Request> extends Setup {
  readonly questions: Questions<Request>;
}

/** All of a middleware that does not depend on its framework. */
export class Middleware<Request> {
  readonly controls: Controls;
  private readonly admitter: Admitter;
  /** For the limiter's verbs, which warn of nothing. */
  private readonly direct: Admitter;
  private readonly bans: Bans | undefined;
  private readonly shortcut: Shortcut | undefined;
  private readonly claimFor: (policy: Policy) => () => boolean;
  private readonly stopWatching: (() => void) | undefined;
  /** Undefined if it was given a shared store, which counts however often this is made. */
  private readonly lifetime: Lifetime | undefined;
  private running: Running<Request>;
  private limiter: StoreLimiter;
  private unclaim: () => boolean;
  private isClosed = false;

  constructor(options: MiddlewareOptions<Request> & { onRefusal?: unknown }) {
    if (typeof options !== 'object' || options === null) {
      throw new TypeError("a rate limit needs options, such as { rate: '100/min' }");
    }
    const { store: given, metrics, clock, skip, onRefusal, policy: loaded, ...rest } = options;
    if (onRefusal !== undefined) checkFunction('onRefusal', onRefusal);
    const ownsStore = given === undefined;
    const storeOfCode = ownsStore && loaded === undefined ? defaultStore() : given;
    const prepare = (): Running<Request> => {
      const questions = new Questions(skip);
      const setup =
        loaded === undefined
          ? setupFromCode(rest as InlineOptions<Request>, questions, storeOfCode as Store)
          : setupFromPolicy({ ...rest, policy: loaded } as PolicyOptions<Request>, questions);
      return { ...setup, questions, policy: skip ? withSkipping(setup.policy) : setup.policy };
    };
    this.running = prepare();
    const store = storeOfCode ?? (loaded?.openStore() as Store);
    const origin = new Origin();
    const onReplaced = (): void => this.stopWatching?.();
    this.claimFor = (policy) =>
      claim(store, limitsIn(policy), { clock, metrics, origin, ownsStore, onReplaced });
    this.unclaim = this.claimFor(this.running.policy);
    this.bans = Bans.of(store);
    this.admitter = new Admitter(store, together(metrics, warnings()), this.bans);
    this.direct = new Admitter(store, metrics, this.bans, this.admitter.pools);
    this.shortcut = shortcutFor(options, this.running.policy, this.admitter);
    this.limiter = this.newLimiter();
    this.stopWatching = loaded?.watch?.(() => this.reload(prepare()));
    const close = async (): Promise<void> => this.limiter.close();
    this.controls = {
      limiter: loaded?.watch ? following(() => this.limiter) : this.limiter,
      close,
    };
    const ids = limitsIn(this.running.policy).map(({ id }) => id);
    // A loop that awaits looks like a hot reload, so one that holds no connection goes on counting.
    const retire = takesClock(store) ? async () => onReplaced() : close;
    const limits = [loaded?.file ?? [], ids].flat().join();
    this.lifetime =
      ownsStore || !store.shared ? new Lifetime(origin, limits, ownsStore, retire) : undefined;
    if (loaded && ownsStore) this.lifetime?.closeReplaced();
  }

  get needsAddress(): boolean {
    return this.running.needsAddress;
  }

  /** It decides at once, unless the store or one of the application's functions gives a promise. */
  pass(request: AppRequest<Request>, responder: AppResponder): void {
    const { running, lifetime } = this;
    let ready: unknown;
    let admitted: Decision | undefined;
    try {
      if (lifetime?.isInDoubt && lifetime.isMadeForRequest(request))
        throw new Error(MADE_IN_HANDLER);
      ready = this.learnAbout(request, running);
      if (!ready && !this.isClosed && responder.passOn && !responder.gone)
        admitted = this.shortcut?.(request);
    } catch (error) {
      new Exchange(this.admitter, responder).fail(error);
      return;
    }
    if (admitted) {
      responder.passOn?.(admitted, quotaHeaders(admitted, running.policy.headers));
      return;
    }
    const exchange = new Exchange(this.admitter, responder);
    if (ready instanceof Promise)
      ready
        .then(() => this.decide(request, running, exchange, responder))
        .catch((error) => exchange.fail(error));
    else this.decide(request, running, exchange, responder);
  }

  /** Fills in what the application and its framework know of a request. It may give a promise. */
  private learnAbout(request: AppRequest<Request>, running: Running<Request>): unknown {
    const { policy, questions, callerOf } = running;
    if (running.followsFramework)
      request.followFramework?.(policy.addressHeader ?? 'x-forwarded-for');
    if (running.readsBody) request.hasBody = request.body.isPresent;
    const asking = questions.ask(request);
    if (callerOf === undefined) return asking;
    // Blocks apply to unlimited plans too, so wait for the ban list to load.
    const loading = this.bans?.loading;
    if (!asking && !loading) return this.vouch(request, callerOf(request), policy);
    return Promise.all([asking, loading]).then(() =>
      this.vouch(request, callerOf(request), policy),
    );
  }

  /** Names the caller, without its plan if that would lift a block. It may give a promise. */
  private vouch(
    request: AppRequest<Request>,
    caller: Identity | undefined,
    policy: Policy,
  ): unknown {
    const { bans } = this;
    request.vouched = caller;
    if (!bans?.byLimit.size || liftedUnder(policy.rules, caller?.plan).length === 0) return;
    request.vouched = { ...caller, plan: undefined };
    return whenAnswered(policy.evaluate(request), ({ charges }) => {
      if (!charges.some((charge) => bans.inForce(charge))) request.vouched = caller;
    });
  }

  private decide(
    request: AppRequest<Request>,
    { policy }: Running<Request>,
    exchange: Exchange,
    responder: Responder,
  ): void {
    if (this.isClosed && !request.isSkipped) responder.send(faultAnswer('STORE_UNAVAILABLE'));
    else exchange.start(policy, request);
  }

  /** Throws, and keeps the running policy, if the new one has another limiter's name. */
  private reload(next: Running<Request>): void {
    this.unclaim();
    try {
      this.unclaim = this.claimFor(next.policy);
    } catch (error) {
      this.unclaim = this.claimFor(this.running.policy);
      throw error;
    }
    this.running = next;
    const queues = next.policy.queues.map(({ limit }) => limit);
    this.admitter.pools.use(queues, ['']);
    this.limiter = this.newLimiter();
  }

  private newLimiter(): StoreLimiter {
    return new StoreLimiter(this.direct, this.running.verbKeys, () => {
      this.isClosed = true;
      this.stopWatching?.();
      this.lifetime?.end();
      return this.unclaim();
    });
  }
}

function limitsIn({ rules, queues }: Policy): Limit[] {
  const variants = [...rules, ...queues].flatMap(({ limit, plans, overrides }) => [
    ...variantsOf({ limit, plans }),
    ...variantsOf({ limit, plans: overrides }),
  ]);
  return [...new Set(variants)];
}

/** An exemption would also let in a caller whom the policy refuses as unknown. */
function withSkipping(policy: Policy): Policy {
  const skipped = { test: wasSkipped };
  const lifted = (rules: readonly Rule[]): Rule[] =>
    rules.map((rule) => ({ ...rule, except: [skipped, ...rule.except] }));
  return policy.refusesUnknown
    ? { ...policy, rules: lifted(policy.rules), queues: lifted(policy.queues) }
    : { ...policy, exempt: [skipped, ...policy.exempt] };
}
