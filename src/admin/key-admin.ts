import { Bans } from '../admission/bans.ts';
import { standingOf } from '../admission/standing.ts';
import { topUp } from '../admission/top-up.ts';
import type { Config } from '../config/config.ts';
import { hasSlots, UNLIMITED } from '../core/limit.ts';
import type { Store } from '../core/store.ts';
import type { Logger } from '../observe/log.ts';
import type { Rule } from '../policy/rule.ts';
import { ApiError, unknownLimit } from './api-error.ts';
import type { Balance, Balances } from './dashboard/api-types.ts';
import { type Candidate, KeyFinder } from './key-finder.ts';
import { partNames } from './outline.ts';
import type { KeyRequest } from './requests.ts';

interface Finding {
  readonly candidate: Candidate;
  readonly balance: Balance;
  readonly degraded: boolean;
  /** Whether requests have been charged to this key. */
  readonly inUse: boolean;
}

/** Shows, resets and tops up the keys of one policy. */
export class KeyAdmin {
  private readonly finder: KeyFinder;

  constructor(
    private readonly policy: Config,
    private readonly store: Store,
    private readonly log: Logger,
  ) {
    this.finder = new KeyFinder(policy);
  }

  async serve(request: KeyRequest): Promise<Balances> {
    this.checkPlan(request.plan);
    if (request.limit === undefined) return this.underEachPlan(await this.findInAll(request));
    const rule = this.policy.rules.find(({ limit }) => limit.name === request.limit);
    if (rule === undefined) throw unknownLimit();
    const found = await this.findIn(rule, request);
    if (request.action === 'lookup') return this.underEachPlan(found);
    return this.answer(await this.change(found, request));
  }

  private checkPlan(plan: string | undefined): void {
    const { rules, directory } = this.policy;
    if (plan === undefined || rules.some(({ plans }) => plans.has(plan))) return;
    if (directory.consumers().some((consumer) => consumer.plan === plan)) return;
    throw new ApiError('UNKNOWN_PLAN', 'The policy has no plan of that name.');
  }

  /** The readings of the text that are in use, or else the likeliest. */
  private async findIn(rule: Rule, { key, plan }: KeyRequest): Promise<Finding[]> {
    const findings = await this.peekAll(this.finder.candidates(rule, key, plan));
    if (findings.length === 0) {
      const form = partNames(rule).join('|');
      throw new ApiError('NOT_A_KEY', `That is no key of ${rule.limit.name}, which is by ${form}.`);
    }
    const inUse = findings.filter((finding) => finding.inUse);
    return inUse.length > 0 ? inUse : findings.slice(0, 1);
  }

  private async findInAll({ key, plan }: KeyRequest): Promise<Finding[]> {
    const candidates = this.policy.rules.flatMap((rule) => this.finder.candidates(rule, key, plan));
    const safe = await this.peekAll(candidates.filter(({ reveals }) => !reveals));
    const isSecret = safe.some(({ candidate, inUse }) => candidate.conceals && inUse);
    const rest = isSecret ? [] : await this.peekAll(candidates.filter(({ reveals }) => reveals));
    return [...safe, ...rest]
      .filter(({ candidate: { likely, reveals }, inUse }) => inUse || (likely && !reveals))
      .sort((a, b) => candidates.indexOf(a.candidate) - candidates.indexOf(b.candidate));
  }

  /** One plan's numbers would give a wrong balance for a key that is on another. */
  private async underEachPlan(found: Finding[]): Promise<Balances> {
    const findings = found.map(async (finding) => {
      const { candidate } = finding;
      const plans = candidate.planIsOpen ? [...candidate.rule.plans] : [];
      const others = plans.map(([plan, allowance]) => ({ ...candidate, plan, allowance }));
      return [finding, ...(await this.peekAll(others))];
    });
    return this.answer(...(await Promise.all(findings)).flat());
  }

  private async change(found: Finding[], { action, tokens, actor }: KeyRequest): Promise<Finding> {
    const before = found[0] as Finding;
    const { rule, key, plan, allowance: limit } = before.candidate;
    if (hasSlots(rule.limit)) {
      throw new ApiError('NOT_ADJUSTABLE', 'A slot frees itself when its request ends.');
    }
    if (limit === UNLIMITED) {
      throw new ApiError('NOT_ADJUSTABLE', 'This limit is lifted for that key.');
    }
    if (before.degraded) {
      throw new ApiError('STORE_UNAVAILABLE', 'Redis is away, so nothing was changed. Try again.');
    }
    if (found.length > 1) {
      throw new ApiError('AMBIGUOUS_KEY', 'That stands for several keys: look it up and send one.');
    }

    if (tokens === undefined) {
      await Promise.all([
        this.store.reset([{ limit, key }]),
        Bans.of(this.store)?.lift({ limit, key }),
      ]);
    } else {
      await topUp(this.store, { limit, key }, tokens);
    }
    await this.store.save?.();
    const after = await this.peek(before.candidate);
    const entry = {
      limit: limit.name,
      key,
      plan,
      tokens,
      before: before.balance.remaining,
      ...actor,
    };
    if (after.degraded) {
      this.log.warn({ action, ...entry }, 'a change to a key may not have reached Redis');
      throw new ApiError(
        'STORE_UNAVAILABLE',
        'Redis went away, so the change may not have reached the fleet. Look the key up when it is back.',
      );
    }
    const message = action === 'reset' ? 'reset a key' : 'topped up a key';
    this.log.info({ ...entry, after: after.balance.remaining }, message);
    return after;
  }

  private peekAll(candidates: Candidate[]): Promise<Finding[]> {
    return Promise.all(candidates.map((candidate) => this.peek(candidate)));
  }

  private async peek(candidate: Candidate): Promise<Finding> {
    const { rule, key, plan = null, allowance } = candidate;
    const { name, algorithm } = rule.limit;
    const account = {
      limit: name,
      key,
      plan,
      algorithm: algorithm.name,
      slots: hasSlots(rule.limit),
    };
    if (allowance === UNLIMITED) {
      const balance = { ...account, unlimited: true, capacity: null, remaining: null, resetMs: 0 };
      return { candidate, balance, degraded: false, inUse: false };
    }
    const { capacity, startsEmpty } = allowance;
    const { remaining, resetMs, degraded } = await standingOf(this.store, {
      limit: allowance,
      key,
    });
    const bannedUntil = Bans.of(this.store)?.inForce({ limit: allowance, key })?.until;
    return {
      candidate,
      balance: { ...account, unlimited: false, capacity, remaining, resetMs, bannedUntil },
      degraded,
      inUse: (resetMs > 0 && !startsEmpty) || bannedUntil !== undefined,
    };
  }

  private answer(...findings: Finding[]): Balances {
    const degraded = findings.some((finding) => finding.degraded);
    return {
      scope: this.store.shared && !degraded ? 'fleet' : 'node',
      degraded,
      balances: findings.map(({ balance }) => balance),
    };
  }
}
