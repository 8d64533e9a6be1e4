// Reads the figures of an answer's events, in one API's format.

import { readCost } from '../../admission/settlement.ts';
import { type Figure, type Json, pathOf, type UsageFormat, valueAt } from './api.ts';
import type { Step } from './step.ts';

const MOST_RESULTS = 4096;
const FIGURE_LISTS = [
  'input',
  'output',
  'cacheRead',
  'cacheWrite',
  'cacheWrite1h',
  'audioInput',
  'audioOutput',
  'imageOutput',
  'total',
] as const;

/** Remembers a function's result for each format. */
function perFormat<Value>(make: (format: UsageFormat) => Value): (format: UsageFormat) => Value {
  const known = new Map<UsageFormat, Value>();
  return (format) => known.get(format) ?? (known.set(format, make(format)).get(format) as Value);
}

const figuresOf = perFormat((format) => FIGURE_LISTS.flatMap((list) => format[list] ?? []));

/** The parts of a JSON answer that its usage is read from. */
export const usagePathsOf = perFormat((format) => {
  const atTop = figuresOf(format).filter((figure) => typeof figure === 'string');
  return [format.at ?? atTop, format.tier ?? [], format.resultIndex ?? []].flat().map(pathOf);
});

/** Figures are running totals, so the latest that is a number stands. */
type Figures = Map<Figure, number>;

/** Adds a usage's figures to `figures`, and gives whether it had any. */
function note(figures: Figures, format: UsageFormat, usage: Json): boolean {
  let hasFigure = false;
  for (const figure of figuresOf(format)) {
    const value = typeof figure === 'string' ? valueAt(usage, pathOf(figure)) : figure(usage);
    const count = value === undefined || typeof value === 'object' ? undefined : readCost(value);
    if (count !== undefined) figures.set(figure, count);
    hasFigure ||= count !== undefined;
  }
  return hasFigure;
}

export class Report {
  private readonly results = new Map<unknown, Figures>();
  private itemized: [Figures, model: unknown][] | undefined = undefined;
  private isByResult = false;
  private tier: string | undefined = undefined;

  constructor(
    readonly format: UsageFormat,
    /** How many results the call asked for. */
    private readonly answers: number,
  ) {}

  /** Undefined until the input has been stated. */
  get steps(): Step[] | undefined {
    const { format, itemized, results } = this;
    if (itemized) return itemized.map(([figures, model]) => this.stepOf(figures, model));
    const steps: Step[] = [];
    for (const figures of results.values())
      if (format.omitsZeros || format.input.some((name) => figures.has(name)))
        steps.push(this.stepOf(figures));
    return steps.length > 0 ? steps : undefined;
  }

  /** Whether it has the usage of fewer results than the call asked for. */
  get isPartial(): boolean {
    return this.isByResult && this.results.size < this.answers;
  }

  /** Gives whether the event had any figure. */
  read(event: Json): boolean {
    const { at } = this.format;
    if (at === undefined) return this.readUsage(event, event);
    let hasFigure = false;
    for (const place of at) {
      const usage = valueAt(event, pathOf(place));
      if (typeof usage === 'object' && usage !== null)
        hasFigure = this.readUsage(event, usage as Json) || hasFigure;
    }
    return hasFigure;
  }

  private readUsage(event: Json, usage: Json): boolean {
    const { format, results } = this;
    const isByResult = this.answers > 1 && format.isOfOneResult?.(event) === true;
    const index = isByResult ? results.size : format.resultIndex && event[format.resultIndex];
    const figures = results.get(index) ?? new Map();
    if (!note(figures, format, usage)) return false;
    if (results.size < MOST_RESULTS) results.set(index, figures);
    this.isByResult = isByResult;
    this.itemized =
      format.steps?.(usage)?.map((step) => {
        const own: Figures = new Map();
        note(own, format, step);
        return [own, step.model];
      }) ?? this.itemized;
    for (const place of format.tier ?? []) {
      const tier = valueAt(event, pathOf(place));
      // Vertex writes ON_DEMAND_PRIORITY.
      if (typeof tier === 'string') this.tier = tier.toLowerCase().replace(/^on_demand_/, '');
    }
    return true;
  }

  private stepOf(figures: Figures, model?: unknown): Step {
    const { format, tier } = this;
    const sum = (list: (typeof FIGURE_LISTS)[number]): number =>
      format[list]?.reduce((total: number, name) => total + (figures.get(name) ?? 0), 0) ?? 0;
    const [stated, cachedInput, written] = [sum('input'), sum('cacheRead'), sum('cacheWrite')];
    const uncached = format.countsCacheApart ? stated : Math.max(0, stated - cachedInput - written);
    const output = Math.max(sum('output'), sum('total') - stated);
    const cacheWrite1h = Math.min(written, sum('cacheWrite1h'));
    const audioInput = Math.min(uncached, sum('audioInput'));
    const audioOutput = Math.min(output, sum('audioOutput'));
    const imageOutput = Math.min(output - audioOutput, sum('imageOutput'));
    return {
      input: uncached - audioInput,
      cachedInput,
      cacheWrite: written - cacheWrite1h,
      cacheWrite1h,
      audioInput,
      output: output - audioOutput - imageOutput,
      audioOutput,
      imageOutput,
      model: typeof model === 'string' ? model.toLowerCase() : undefined,
      tier,
    };
  }
}
