// How one limit charges a call to a model: in tokens, or in money.

import type { SettledCharge, Settlement } from '../../admission/settlement.ts';
import type { Limit } from '../../core/limit.ts';
import { MAX_COUNT } from '../../core/rate.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import type { TokenPricing } from '../../policy/rule.ts';
import { CALL_FIELDS, callOf, type ModelCall } from './call.ts';
import type { Prices } from './prices.ts';
import { inputOf, outputOf, plainStep, type Step } from './step.ts';

export const TOKEN_KINDS = ['total', 'input', 'output'] as const;
export const DEFAULT_OUTPUT_RESERVATION = 1000;
/** The `settle` of a limit that has none of its own. No header or field has this name. */
export const FROM_USAGE = 'usage:';

/** This many calls can hold their output at once, however much each asks for. */
const CALLS_AT_ONCE = 50;
/** A stream needs to hold little, as it is charged more while it runs. */
const STREAM_RESERVATION = 4096;
/** A call that has no price until its answer states one holds this part of the limit. */
const UNPRICED_SHARE = 1 / 1000;

export interface TariffOptions {
  readonly unit: (typeof TOKEN_KINDS)[number] | 'money';
  /** Whether input that was read from a cache counts. */
  readonly countsCached: boolean;
  /** Whether the limit has a `settle` of its own, which serves any API and model. */
  readonly hasSettle: boolean;
  readonly prices: Prices;
}

export interface MeteredSettlement extends Settlement {
  readonly tariff: Tariff;
}

export const tariffOf = ({ settlement }: SettledCharge): Tariff | undefined =>
  (settlement as MeteredSettlement | undefined)?.tariff;

export class Tariff implements TokenPricing {
  readonly fields = CALL_FIELDS;
  readonly prices: Prices;
  readonly unit: TariffOptions['unit'];
  readonly isMoney: boolean;

  constructor(private readonly options: TariffOptions) {
    this.prices = options.prices;
    this.unit = options.unit;
    this.isMoney = options.unit === 'money';
  }

  get measure(): string {
    const { unit, countsCached } = this.options;
    return `the ${this.isMoney ? 'price' : `${unit} tokens`} of the response${countsCached ? '' : ', without cached input'}`;
  }

  isFree(request: PolicyRequest): boolean {
    const call = callOf(request);
    if (call.isFree) return true;
    return (
      this.isMoney && call.isKnown && call.isBodyRead && !call.whyHidden && this.prices.isFree(call)
    );
  }

  whyUnmetered(request: PolicyRequest): string | undefined {
    // A log does not show what a request asked.
    if (request.sent.hasBody === undefined) return undefined;
    const call = callOf(request);
    const { whyHidden } = call;
    if (whyHidden || this.options.hasSettle) return whyHidden;
    if (!call.isKnown) return 'it does not know what a call to this path costs';
    const model = this.isMoney && call.isBodyRead ? this.prices.unpricedIn(call) : undefined;
    if (model === undefined) return undefined;
    return model === ''
      ? 'the call names no model'
      : `the model "${model.slice(0, 100)}" has no price`;
  }

  reservation(request: PolicyRequest, limit: Limit, usualOutput: number): number {
    const call = callOf(request);
    if (this.isMoney && this.prices.unpricedIn(call) !== undefined)
      return this.options.hasSettle ? Math.max(1, Math.floor(limit.capacity * UNPRICED_SHARE)) : 0;
    const { cap } = call;
    const input = this.estimate(call, 0);
    const costWith = (output: number): number => this.estimate(call, Math.ceil(output)) - input;
    const usual = costWith(Math.min(cap, usualOutput * call.answers));
    let output = usual;
    if (Number.isFinite(cap) && cap > usualOutput * call.answers) {
      const asked = costWith(call.isStream ? Math.min(cap, STREAM_RESERVATION) : cap);
      output = Math.max(usual, Math.min(asked, Math.floor(limit.capacity / CALLS_AT_ONCE)));
    }
    // Only input that can never fit gets a call refused for good.
    const fits = limit.billing?.overage === undefined && input < limit.capacity;
    return Math.min(fits ? limit.capacity : MAX_COUNT, input + output);
  }

  /** What a call costs with this much output, if its input is as estimated and none of it is cached. */
  estimate(call: ModelCall, output: number): number {
    const steps = [
      { ...plainStep(call.inputEstimate, Math.min(MAX_COUNT, output)), isForecast: true },
    ];
    return this.costOf(call, steps, call.allModels);
  }

  costOf(call: ModelCall, steps: readonly Step[], models?: readonly string[]): number {
    const { unit, countsCached } = this.options;
    let cost = 0;
    if (this.isMoney) {
      for (const [, part] of this.prices.costsOf(call, steps, models)) cost += part;
      return cost;
    }
    for (const step of steps) {
      if (unit !== 'output') cost += inputOf(step) - (countsCached ? 0 : step.cachedInput);
      if (unit !== 'input') cost += outputOf(step);
    }
    return Math.min(MAX_COUNT, cost);
  }

  /** Whether the usage of a call says what it costs. */
  canPrice(call: ModelCall): boolean {
    return !this.isMoney || this.prices.unpricedIn(call) === undefined;
  }
}
