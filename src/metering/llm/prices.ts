// What models cost. A price for a million tokens is also the millionths that one token costs.

import { MAX_COUNT } from '../../core/rate.ts';
import { globTest } from '../../policy/patterns.ts';
import type { ModelCall } from './call.ts';
import { inputOf, type Step, TOKEN_CLASSES, type TokenClass } from './step.ts';

// Sums are made in whole billionths of a millionth, so that no rounding creeps in before the last.
const SCALE = 1e9;
/** How many of the names that patterns match have their own line in the usage history. */
const MOST_MATCHED_NAMES = 100;
const PLAIN_NAME = /^[\w.:/@-]{1,100}$/;

/** For a million tokens. */
export type Rates = Partial<Record<TokenClass, number | undefined>>;

/** The class whose price another has, unless it is given one. */
const DEFAULTS: Partial<Record<TokenClass, TokenClass>> = {
  cachedInput: 'input',
  cacheWrite: 'input',
  cacheWrite1h: 'cacheWrite',
  audioInput: 'input',
  audioOutput: 'output',
  imageOutput: 'output',
};

const OUTPUT_CLASSES = ['output', 'audioOutput', 'imageOutput'] as const;

/** The rates that change for long input, or for a tier of service. */
export interface Band {
  /** It applies to a step with more input than this. */
  readonly above: number;
  /** Empty for the usual one. */
  readonly tier: string;
  readonly rates: Rates;
}

/** The first band is the usual one, and has `input`. */
export type ModelPrice = readonly Band[];

/** Prices by the names of models, in lower case. A name may have `*` for any text. */
export type PriceTable = ReadonlyMap<string, ModelPrice>;

type PriceEntry = readonly [name: string, price: ModelPrice];

/** Gives the entry of a model. Its own goes before a pattern, and a longer pattern before a shorter. */
function finderIn(table: PriceTable): (model: string, prefix: string) => PriceEntry | undefined {
  const letters = ([pattern]: PriceEntry): number => pattern.replaceAll('*', '').length;
  const patterns = [...table]
    .filter(([name]) => name.includes('*'))
    .sort((a, b) => letters(b) - letters(a));
  const tests = patterns.map(([pattern]) => globTest(pattern));
  return (model, prefix) => {
    const price = table.get(prefix + model) ?? table.get(model);
    return price ? [model, price] : patterns[tests.findIndex((test) => test(model))];
  };
}

/** The prices of a policy. */
export class Prices {
  private readonly finders: ReturnType<typeof finderIn>[];
  private readonly matchedNames = new Set<string>();

  /** Later tables outrank earlier ones. */
  constructor(tables: readonly PriceTable[]) {
    this.finders = tables.map(finderIn).reverse();
  }

  /** One of the call's models that has no price, or none for its output. */
  unpricedIn(call: ModelCall): string | undefined {
    return call.allModels.find((model) => {
      const [usual] = this.priceOf(call, model) ?? [];
      return usual === undefined || (call.hasOutput && usual.rates.output === undefined);
    });
  }

  /** Whether a model of the call writes sound or pictures, whose tokens cannot be estimated from a stream. */
  hasMediaOutput(call: ModelCall): boolean {
    return call.allModels.some((model) =>
      this.priceOf(call, model)?.some(({ rates }) => rates.audioOutput ?? rates.imageOutput),
    );
  }

  isFree(call: ModelCall): boolean {
    const costsNothing = ({ rates }: Band): boolean => !Object.values(rates).some(Boolean);
    return (
      this.unpricedIn(call) === undefined &&
      call.allModels.every((model) => this.priceOf(call, model)?.every(costsNothing))
    );
  }

  /**
   * The millionths that each step costs, with the name of its model. Only their sum is rounded up.
   * A step that names no model with a price costs what the dearest of `models` would.
   */
  costsOf(
    call: ModelCall,
    steps: readonly Step[],
    models = call.models,
  ): [model: string, cost: number][] {
    let [exact, rounded] = [0n, 0];
    return steps.map((step) => {
      const own = step.model && (this.priceOf(call, step.model) ? [step.model] : call.allModels);
      let [dearest, most] = [models[0] ?? '', 0n];
      for (const model of own || models)
        for (const tier of step.tier ? [step.tier] : call.tiers) {
          const cost = exactCostOf(step, this.priceOf(call, model) ?? [], tier);
          if (cost > most) [dearest, most] = [model, cost];
        }
      const before = rounded;
      exact += most;
      rounded = Math.min(MAX_COUNT, Number((exact + BigInt(SCALE - 1)) / BigInt(SCALE)));
      return [dearest, rounded - before];
    });
  }

  /** Callers choose the names that a pattern matches, so after a number of them the pattern stands in. */
  reportedName(call: ModelCall, model: string): string {
    const { matchedNames } = this;
    const entry = this.entryOf(call, model)?.[0] ?? '*';
    if (!entry.includes('*')) return model;
    if (matchedNames.size < MOST_MATCHED_NAMES && PLAIN_NAME.test(model)) matchedNames.add(model);
    return matchedNames.has(model) ? model : entry;
  }

  private priceOf(call: ModelCall, model: string): ModelPrice | undefined {
    return this.entryOf(call, model)?.[1];
  }

  private entryOf({ apis, paths }: ModelCall, model: string): PriceEntry | undefined {
    // Vertex has prices of its own, under the bare names.
    const prefix = paths[0]?.includes('/publishers/') ? '' : (apis[0]?.maker.pricePrefix ?? '');
    for (const find of this.finders) {
      const entry = find(model, prefix);
      if (entry) return entry;
    }
    return undefined;
  }
}

function exactCostOf(step: Step, price: ModelPrice, named: string): bigint {
  // OpenAI has two names for one tier.
  const tier = named === 'fast' && !price.some((band) => band.tier === named) ? 'priority' : named;
  const length = inputOf(step);
  const bands = price.filter(
    (band) => (band.above === 0 || length > band.above) && (band.tier === '' || band.tier === tier),
  );
  const stated: Rates = Object.assign({}, ...bands.map(({ rates }) => rates));
  const rateOf = (name: TokenClass | undefined): number =>
    name ? (stated[name] ?? rateOf(DEFAULTS[name])) : 0;
  if (step.isForecast) stated.output = Math.max(...OUTPUT_CLASSES.map(rateOf));
  let cost = 0n;
  for (const name of TOKEN_CLASSES)
    if (step[name] > 0) cost += BigInt(step[name]) * BigInt(Math.round(rateOf(name) * SCALE));
  return cost;
}

/** Later bands outrank earlier ones. */
export const inOrder = (bands: readonly Band[]): ModelPrice =>
  bands.toSorted((a, b) => Number(a.tier !== '') - Number(b.tier !== '') || a.above - b.above);
