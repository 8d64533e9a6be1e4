import { GLOBAL_KEY, joinKey, namePart, splitKey, withoutMark } from '../../core/key.ts';
import { NOWHERE, parseAddress } from '../../http/address.ts';
import type { Rule } from '../../policy/rule.ts';
import type { Context } from '../api/call.ts';
import type { BalanceBody } from '../api/inputs.ts';
import type { Balances } from '../api/node-answers.ts';
import { ApiError } from '../api-error.ts';
import { partNames } from '../outline.ts';
import { balancesOf, type Finding, findingOf } from './finding.ts';
import { type Candidate, KeyFinder } from './key-finder.ts';
import { relatedKeys, type Subject } from './related-keys.ts';
import type { Sightings } from './sightings.ts';
import { similarNames } from './similar-names.ts';

/** Finds the balances that one request's text stands for. */
export class KeyLookup {
  private readonly finder: KeyFinder;

  constructor(
    private readonly context: Context,
    private readonly sightings: Sightings,
    private readonly request: BalanceBody,
  ) {
    this.finder = new KeyFinder(context.policy);
  }

  /** Under one limit, or under all, with whatever else refuses that caller. */
  async answer(rule: Rule | undefined): Promise<Balances> {
    const { context, request, sightings } = this;
    const found = await (rule ? this.findIn(rule) : this.findInAll());
    const subject = this.subjectOf(found);
    const related = rule ? [] : await this.findRelated(subject, found);
    const refusing = related.filter(({ balance }) => balance.refuses);
    const findings = [...(await this.underEachPlan(found)), ...refusing];
    const unused = !findings.some(
      ({ inUse, balance }) => inUse || balance.startsEmpty || balance.unlimited,
    );
    const isMistyped = unused && (subject.consumer ?? subject.tenant) === undefined;
    const address = parseAddress(withoutMark(request.key.trim()).replace(/\/\d+$/, '')) ?? NOWHERE;
    const banMs = context.policy.directory.banOn?.(() => address, subject) ?? 0;
    return {
      ...balancesOf(context.store, findings),
      unused,
      similar: isMistyped ? await similarNames(context, request.key, sightings.keys) : [],
      callerBannedUntil: banMs > 0 ? Math.round(context.live.map.now + banMs) : undefined,
    };
  }

  /** For a customer whose kind is known. Text alone could also be a namesake, or an address. */
  async answerFor({ consumer, tenant }: Partial<Subject>): Promise<Balances> {
    const names: Record<string, string | undefined> = { consumer, tenant };
    const parts = [consumer, tenant].flatMap((name) => (name === undefined ? [] : namePart(name)));
    const related = await this.findRelated({ consumer, tenant, parts }, []);
    const isShown = ({ candidate: { rule, key }, balance }: Finding): boolean => {
      const own = rule.by.map(({ kind }) => names[kind]);
      const isAnothers = splitKey(key).some((part, i) => own[i] && part !== namePart(own[i]));
      return !isAnothers && (balance.refuses || own.every(Boolean));
    };
    return balancesOf(this.context.store, related.filter(isShown));
  }

  /** The readings of the text that are in use, or else the likeliest. */
  async findIn(rule: Rule): Promise<Finding[]> {
    const findings = await this.peekAll(this.candidates(rule));
    if (findings.length === 0) {
      const form = joinKey(partNames(rule));
      throw new ApiError('NOT_A_KEY', `That is no key of ${rule.limit.name}, which is by ${form}.`);
    }
    const inUse = findings.filter((finding) => finding.inUse);
    return inUse.length > 0 ? inUse : findings.slice(0, 1);
  }

  private async findInAll(): Promise<Finding[]> {
    const candidates = this.context.policy.rules.flatMap((rule) => this.candidates(rule));
    const safe = await this.peekAll(candidates.filter(({ reveals }) => !reveals));
    const isSecret = safe.some(({ candidate, inUse }) => candidate.conceals && inUse);
    const rest = isSecret ? [] : await this.peekAll(candidates.filter(({ reveals }) => reveals));
    return [...safe, ...rest]
      .filter(({ candidate: { likely, reveals }, inUse }) => inUse || (likely && !reveals))
      .sort((a, b) => candidates.indexOf(a.candidate) - candidates.indexOf(b.candidate));
  }

  private async findRelated(subject: Subject, found: Finding[]): Promise<Finding[]> {
    const related = await relatedKeys(this.context, subject, this.sightings.keys);
    const candidates = this.context.policy.rules.flatMap((rule) =>
      related
        .filter(({ limit }) => limit === rule.limit.name)
        .flatMap(({ key }) => this.candidates(rule, key).find((each) => each.key === key) ?? [])
        .filter(
          ({ key }) =>
            !found.some(({ candidate }) => candidate.rule === rule && candidate.key === key),
        ),
    );
    // A look at a bucket that starts empty would start it.
    const unharmed = candidates.filter(
      ({ rule, key }) => !rule.limit.startsEmpty || this.wasSeen(rule, key),
    );
    return this.peekAll(unharmed);
  }

  private wasSeen({ limit: { name } }: Rule, key: string): boolean {
    return this.sightings.keys.some((seen) => seen.limit === name && seen.key === key);
  }

  private subjectOf(found: Finding[]): Subject {
    const { consumer, tenant } = this.finder.identityOf(this.request.key) ?? {};
    const typed = this.finder.partsOf(this.request.key);
    const own = found.map(({ balance }) => balance.key).filter((key) => key !== GLOBAL_KEY);
    return { consumer, tenant, parts: [...typed, ...own] };
  }

  /** One plan's numbers would give a wrong balance for a key that is on another. */
  private async underEachPlan(found: Finding[]): Promise<Finding[]> {
    const findings = found.map(async (finding) => {
      const { candidate } = finding;
      const plans = candidate.planIsOpen ? [...candidate.rule.plans] : [];
      const others = plans.map(([plan, allowance]) => ({ ...candidate, plan, allowance }));
      return [finding, ...(await this.peekAll(others))];
    });
    return (await Promise.all(findings)).flat();
  }

  /** Where a token names the plan, each is on the one that was last seen. */
  private candidates(rule: Rule, text = this.request.key): Candidate[] {
    return this.finder.candidates(rule, text, this.request.plan).map((candidate, i) => {
      const seen =
        candidate.planIsOpen && this.sightings.lastPlanOf(rule.limit.name, candidate.key);
      if (!seen) return candidate;
      const onPlan = this.finder.candidates(rule, text, seen.plan ?? undefined)[i] as Candidate;
      return { ...onPlan, planIsOpen: false, planSeenAt: Math.round(seen.at) };
    });
  }

  private peekAll(candidates: Candidate[]): Promise<Finding[]> {
    return Promise.all(candidates.map((candidate) => findingOf(this.context, candidate)));
  }
}
