// What a logged request is charged on arrival under each limit, and what it is settled to.

import { readCost } from '../../admission/settlement.ts';
import type { Limit } from '../../core/limit.ts';
import { numberOf } from '../../core/money.ts';
import { callOf } from '../../metering/llm/call.ts';
import { plainStep } from '../../metering/llm/step.ts';
import { Tariff } from '../../metering/llm/tariff.ts';
import type { BodyFields } from '../../policy/body-fields.ts';
import type { PolicyRequest, SentRequest } from '../../policy/request.ts';
import type { Rule, TokenPricing } from '../../policy/rule.ts';
import { CHARGES, entryOf, type Fact } from './input/entry.ts';

/** The columns from which a tariff works out a call's cost, as it would from the answer's usage. */
const USAGE_FACTS: Record<Tariff['unit'], Fact[]> = {
  input: ['input'],
  output: ['output'],
  total: ['input', 'output'],
  money: ['input', 'output', 'model'],
};

export const unitOf = ({ tokens }: Rule): Tariff['unit'] | undefined =>
  tokens instanceof Tariff ? tokens.unit : undefined;

export function usageFactsFor(rule: Rule): Fact[] {
  const unit = unitOf(rule);
  return unit ? USAGE_FACTS[unit] : [];
}

export const showsUsage = (rule: Rule, facts: ReadonlySet<Fact>): boolean =>
  unitOf(rule) !== undefined && usageFactsFor(rule).every((fact) => facts.has(fact));

export function showsCosts(rule: Rule, facts: ReadonlySet<Fact>): boolean {
  const stated = [
    CHARGES,
    'cost',
    `cost:${rule.limit.name}`,
    `response:${rule.settlement?.settle}`,
  ];
  return showsUsage(rule, facts) || stated.some((fact) => facts.has(fact));
}

/** The cost columns that hold money, as only limits in money would be charged from them. */
export function columnsInMoney(rules: readonly Rule[], named: ReadonlySet<Fact>): Set<Fact> {
  const columnOf = ({ limit }: Rule): Fact =>
    named.has(`cost:${limit.name}`) ? `cost:${limit.name}` : 'cost';
  const settling = rules.filter((rule) => rule.settlement?.settle && !showsUsage(rule, named));
  const counts = settling.filter(({ limit }) => !limit.currency).map(columnOf);
  const money = rules.filter(({ limit }) => limit.currency).map(columnOf);
  return new Set(money.filter((column) => !counts.includes(column)));
}

/** A copy of the rule that takes its costs from the log. It is priced as it is among `allRules`. */
export function pricedByLog(rule: Rule, facts: ReadonlySet<Fact>, allRules: readonly Rule[]): Rule {
  if (rule.tokens instanceof Tariff)
    return { ...rule, tokens: new LoggedTariff(rule, rule.tokens, facts) };
  if (rule.settlement?.settle || rule.statedCost) return rule;
  // If any limit has `settle`, the log's cost is for such limits alone. The others keep theirs.
  const shared = allRules.some(({ settlement }) => settlement?.settle) ? [] : ['cost'];
  const column = [`cost:${rule.limit.name}`, ...shared].find((fact) => facts.has(fact));
  if (column === undefined) return rule;
  return { ...rule, statedCost: (sent) => entryOf(sent).extras?.[column] as number | undefined };
}

/** What the answer would have said that a request cost, under a rule that `pricedByLog` gave. */
export function settledCost(rule: Rule, request: PolicyRequest): unknown {
  const { tokens } = rule;
  return tokens instanceof LoggedTariff ? tokens.settled(request) : statedIn(request.sent, rule);
}

function statedIn(sent: SentRequest, { limit: { name }, settlement }: Rule): unknown {
  const { extras } = entryOf(sent);
  return (
    extras?.[`settled:${name}`] ??
    extras?.[`cost:${name}`] ??
    extras?.cost ??
    extras?.[`response:${settlement?.settle}`]
  );
}

/** The gateway's own tariff, given a call that is rebuilt from the log's columns. */
class LoggedTariff implements TokenPricing {
  readonly measure: string;
  readonly fields: readonly string[];
  private readonly hasUsage: boolean;
  private readonly hasOwnColumn: boolean;
  /** Whether the prices of the logged models say what calls cost. */
  private readonly usesPrices: boolean;

  constructor(
    private readonly rule: Rule,
    private readonly tariff: Tariff,
    facts: ReadonlySet<Fact>,
  ) {
    this.measure = tariff.measure;
    this.fields = tariff.fields;
    this.hasUsage = showsUsage(rule, facts);
    this.hasOwnColumn = facts.has(`cost:${rule.limit.name}`);
    this.usesPrices = tariff.isMoney && this.hasUsage && !this.hasOwnColumn;
  }

  isFree(request: PolicyRequest): boolean {
    return this.usesPrices && this.tariff.prices.isFree(callOf(asCall(request)));
  }

  whyUnmetered(request: PolicyRequest): string | undefined {
    const isUnpriced = this.usesPrices && !this.tariff.canPrice(callOf(asCall(request)));
    return isUnpriced ? 'its model has no price' : undefined;
  }

  reservation(request: PolicyRequest, limit: Limit, usualOutput: number): number {
    const { tariff } = this;
    if (this.hasUsage || tariff.unit === 'output')
      return tariff.reservation(asCall(request), limit, usualOutput);
    // One figure does not say how much of a call was input, so all of it is charged on arrival.
    return readCost(statedIn(request.sent, this.rule), tariff.isMoney) ?? usualOutput;
  }

  settled(request: PolicyRequest): unknown {
    if (this.hasOwnColumn || !this.hasUsage) return statedIn(request.sent, this.rule);
    const { input = 0, output = 0 } = entryOf(request.sent).extras ?? {};
    const usage = [plainStep(input as number, output as number)];
    return numberOf(this.rule.limit, this.tariff.costOf(callOf(asCall(request)), usage));
  }
}

/** The request with the body of a call that has the logged model and input, and sets no cap. */
function asCall(request: PolicyRequest): PolicyRequest {
  const { input = 0, model } = entryOf(request.sent).extras ?? {};
  const body: BodyFields = {
    values: (name) => [name === 'model' ? (model as string | undefined) : undefined],
    knows: () => true,
    prompt: { tokens: input as number, count: 1, unseenInput: undefined },
  };
  return request.withBody(body, false);
}
