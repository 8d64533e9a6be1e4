// This folder is the front inside an application. Each framework's file adapts its request and
// response, and `Middleware` does the rest.

import { Admitter } from '../../admission/admitter.ts';
import { Bans } from '../../admission/bans.ts';
import { together } from '../../core/observer.ts';
import { Exchange } from '../../gate/exchange.ts';
import type { Responder } from '../../gate/responder.ts';
import { claim } from '../../limiter/claims.ts';
import { liftedUnder, readPlan, variantsOf } from '../../limiter/plans.ts';
import { StoreLimiter } from '../../limiter/store-limiter.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import type { Policy } from '../../policy/policy.ts';
import type { Rule } from '../../policy/rule.ts';
import type { Controls, InlineOptions, MiddlewareOptions } from './options.ts';
import { type AppRequest, checkFunction, Questions, wasSkipped } from './questions.ts';
import { type Setup, setupFromCode, setupFromFile } from './setup.ts';
import { warnings } from './warnings.ts';

/** All of a middleware that does not depend on its framework. */
export class Middleware<Request> {
  readonly controls: Controls;
  readonly needsAddress: boolean;
  private readonly admitter: Admitter;
  private readonly policy: Policy;
  private readonly questions: Questions<Request>;
  private readonly planOf: Setup['planOf'];
  private readonly bans: Bans | undefined;

  constructor(options: MiddlewareOptions<Request> & { onRefusal?: unknown }) {
    if (typeof options !== 'object' || options === null) {
      throw new TypeError("a rate limit needs options, such as { rate: '100/min' }");
    }
    const { store: given, metrics, clock, skip, onRefusal, policy: file, ...rest } = options;
    if (onRefusal !== undefined) checkFunction('onRefusal', onRefusal);
    this.questions = new Questions(skip);
    const { policy, store, verbKeys, planOf, needsAddress } =
      file === undefined
        ? setupFromCode(rest as InlineOptions<Request>, this.questions, given)
        : setupFromFile(file, rest, given);
    this.policy = skip ? withSkipping(policy) : policy;
    this.planOf = planOf;
    this.needsAddress = needsAddress;
    const variants = [...policy.rules, ...policy.queues].flatMap(({ limit, plans, overrides }) => [
      ...variantsOf({ limit, plans }),
      ...variantsOf({ limit, plans: overrides }),
    ]);
    const release = claim(store, [...new Set(variants)], { clock, metrics });
    this.bans = Bans.of(store);
    this.admitter = new Admitter(store, together(metrics, warnings()), this.bans);
    const direct = new Admitter(store, metrics, this.bans, this.admitter.pools);
    const limiter = new StoreLimiter(direct, verbKeys, release);
    this.controls = {
      limiter,
      close: async () => {
        this.admitter.pools.use([]);
        await limiter.close();
      },
    };
  }

  /** It decides at once, unless the store or one of the application's functions gives a promise. */
  pass(request: AppRequest<Request>, responder: Responder): void {
    const exchange = new Exchange(this.admitter, responder);
    try {
      const asking = this.questions.ask(request);
      // Blocks apply to unlimited plans too, so wait for the ban list to load.
      const loading = this.planOf && this.bans?.loading;
      const asked = loading ? Promise.all([asking, loading]) : asking;
      if (asked) {
        asked.then(() => this.decide(request, exchange)).catch((error) => exchange.fail(error));
        return;
      }
    } catch (error) {
      exchange.fail(error);
      return;
    }
    this.decide(request, exchange);
  }

  private decide(request: AppRequest<Request>, exchange: Exchange): void {
    try {
      const plan = readPlan(this.planOf?.(request));
      if (plan !== undefined && !this.wouldLiftBlock(plan, request)) request.vouched = { plan };
    } catch (error) {
      exchange.fail(error);
      return;
    }
    exchange.start(this.policy, request);
  }

  private wouldLiftBlock(plan: string, request: AppRequest<Request>): boolean {
    const { bans, policy } = this;
    if (!bans?.byLimit.size || liftedUnder(policy.rules, plan).length === 0) return false;
    // Limits in code verify no tokens, so their evaluation is never a promise.
    return (policy.evaluate(request) as Evaluation).charges.some((charge) => bans.inForce(charge));
  }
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
