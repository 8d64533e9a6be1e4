import { GLOBAL_KEY, joinKey, namePart, splitKey, withoutMark } from '../../core/key.ts';
import { NOWHERE, parseAddress } from '../../http/address.ts';
import type { Rule } from '../../policy/rule.ts';
import type { Context } from '../api/call.ts';
import type { BalanceBody } from '../api/inputs.ts';
import type { Balances } from '../api/node-answers.ts';
import { ApiError } from '../api-error.ts';
import { partNames } from '../outline.ts';
import { type Candidate, KeyFinder } from './key-finder.ts';
import { balancesOf, type KeyState, keyStateOf } from './key-state.ts';
import type { RecentCallers } from './recent-callers.ts';
import { relatedKeys, type Subject } from './related-keys.ts';
import { similarNames } from './similar-names.ts';

/** Finds the balances that one request's text stands for. */
export class KeyLookup {
  private readonly finder: KeyFinder;

  constructor(
    private readonly context: Context,
    private readonly recentCallers: RecentCallers,
    private readonly request: BalanceBody,
  ) {
    this.finder = new KeyFinder(context.policy);
  }

  /** Under one limit, or under all, with whatever else refuses that caller. */
  async answer(rule: Rule | undefined): Promise<Balances> {
    const { context, request, recentCallers } = this;
    const found = await (rule ? this.findIn(rule) : this.findInAll());
    const subject = this.subjectOf(found);
    const related = rule ? [] : await this.findRelated(subject, found);
    const refusing = related.filter(({ balance }) => balance.refuses);
    const states = [...(await this.underEachPlan(found)), ...refusing];
    const unused = !states.some(
      ({ inUse, balance }) => inUse || balance.startsEmpty || balance.unlimited,
    );
    const isMistyped = unused && (subject.consumer ?? subject.tenant) === undefined;
    const address = parseAddress(withoutMark(request.key.trim()).replace(/\/\d+$/, '')) ?? NOWHERE;
    const banMs = context.policy.directory.banOn?.(() => address, subject) ?? 0;
    return {
      ...balancesOf(context.store, states),
      unused,
      similar: isMistyped ? await similarNames(context, request.key, recentCallers.keys) : [],
      callerBannedUntil: banMs > 0 ? Math.round(context.live.map.now + banMs) : undefined,
    };
  }

  /** For a known tenant or consumer. A look-up by text could also find the other kind of that name, or an address. */
  async answerFor({ consumer, tenant }: Partial<Subject>): Promise<Balances> {
    const names: Record<string, string | undefined> = { consumer, tenant };
    const parts = [consumer, tenant].flatMap((name) => (name === undefined ? [] : namePart(name)));
    const related = await this.findRelated({ consumer, tenant, parts }, []);
    const isShown = ({ candidate: { rule, key }, balance }: KeyState): boolean => {
      const own = rule.by.map(({ kind }) => names[kind]);
      const isAnothers = splitKey(key).some((part, i) => own[i] && part !== namePart(own[i]));
      return !isAnothers && (balance.refuses || own.every(Boolean));
    };
    return balancesOf(this.context.store, related.filter(isShown));
  }

  /** The readings of the text that are in use, or else the likeliest. */
  async findIn(rule: Rule): Promise<KeyState[]> {
    const states = await this.peekAll(this.candidates(rule));
    if (states.length === 0) {
      const form = joinKey(partNames(rule));
      throw new ApiError('NOT_A_KEY', `That is no key of ${rule.limit.name}, which is by ${form}.`);
    }
    const inUse = states.filter((state) => state.inUse);
    return inUse.length > 0 ? inUse : states.slice(0, 1);
  }

  private async findInAll(): Promise<KeyState[]> {
    const candidates = this.context.policy.rules.flatMap((rule) => this.candidates(rule));
    const safe = await this.peekAll(candidates.filter(({ mayLeak }) => !mayLeak));
    const isSecret = safe.some(({ candidate, inUse }) => candidate.isFingerprint && inUse);
    const rest = isSecret ? [] : await this.peekAll(candidates.filter(({ mayLeak }) => mayLeak));
    return [...safe, ...rest]
      .filter(({ candidate: { likely, mayLeak }, inUse }) => inUse || (likely && !mayLeak))
      .sort((a, b) => candidates.indexOf(a.candidate) - candidates.indexOf(b.candidate));
  }

  private async findRelated(subject: Subject, found: KeyState[]): Promise<KeyState[]> {
    const related = await relatedKeys(this.context, subject, this.recentCallers.keys);
    const candidates = this.context.policy.rules.flatMap((rule) =>
      related
        .filter(({ limit }) => limit === rule.limit.name)
        .flatMap(({ key }) => this.candidates(rule, key).find((each) => each.key === key) ?? [])
        .filter(
          ({ key }) =>
            !found.some(({ candidate }) => candidate.rule === rule && candidate.key === key),
        ),
    );
    // Inspecting a bucket that starts empty creates it, so only those already in use are inspected.
    const inspectable = candidates.filter(
      ({ rule, key }) => !rule.limit.startsEmpty || this.wasSeen(rule, key),
    );
    return this.peekAll(inspectable);
  }

  private wasSeen({ limit: { name } }: Rule, key: string): boolean {
    return this.recentCallers.keys.some((seen) => seen.limit === name && seen.key === key);
  }

  private subjectOf(found: KeyState[]): Subject {
    const { consumer, tenant } = this.finder.identityOf(this.request.key) ?? {};
    const typed = this.finder.partsOf(this.request.key);
    const own = found.map(({ balance }) => balance.key).filter((key) => key !== GLOBAL_KEY);
    return { consumer, tenant, parts: [...typed, ...own] };
  }

  /** One plan's numbers would give a wrong balance for a key that is on another. */
  private async underEachPlan(found: KeyState[]): Promise<KeyState[]> {
    const states = found.map(async (state) => {
      const { candidate } = state;
      const plans = candidate.planIsOpen ? [...candidate.rule.plans] : [];
      const others = plans.map(([plan, allowance]) => ({ ...candidate, plan, allowance }));
      return [state, ...(await this.peekAll(others))];
    });
    return (await Promise.all(states)).flat();
  }

  /** Where tokens name the plan, a candidate gets the plan that its key's token last named. */
  private candidates(rule: Rule, text = this.request.key): Candidate[] {
    return this.finder.candidates(rule, text, this.request.plan).map((candidate, i) => {
      const seen =
        candidate.planIsOpen && this.recentCallers.lastPlanOf(rule.limit.name, candidate.key);
      if (!seen) return candidate;
      const onPlan = this.finder.candidates(rule, text, seen.plan ?? undefined)[i] as Candidate;
      return { ...onPlan, planIsOpen: false, planSeenAt: Math.round(seen.at) };
    });
  }

  private peekAll(candidates: Candidate[]): Promise<KeyState[]> {
    return Promise.all(candidates.map((candidate) => keyStateOf(this.context, candidate)));
  }
}
