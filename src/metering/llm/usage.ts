// What an answer says of its tokens.

import { readCost } from '../../admission/settlement.ts';
import { type Api, type Figure, type Json, type UsageFormat, valueAt } from './api.ts';
import { TokenEstimate } from './token-estimate.ts';

// Text that is still in the making may take more tokens than it seems to.
const GENEROSITY = 1.25;
const MOST_RESULTS = 4096;
const NOT_OUTPUT = /^(type|role|id|data|stop_reason)$|signature$/i;

export const TOKEN_CLASSES = [
  'input',
  'cachedInput',
  'cacheWrite',
  'cacheWrite1h',
  'output',
] as const;
export type TokenClass = (typeof TOKEN_CLASSES)[number];

/** The tokens of one run of a model, by the price that they have. No token is in two classes. */
export interface Step extends Readonly<Record<TokenClass, number>> {
  /** Set if the answer names the model of this step. */
  readonly model?: string | undefined;
}

export const plainStep = (input: number, output: number): Step => ({
  input,
  cachedInput: 0,
  cacheWrite: 0,
  cacheWrite1h: 0,
  output,
});

export const inputOf = ({ input, cachedInput, cacheWrite, cacheWrite1h }: Step): number =>
  input + cachedInput + cacheWrite + cacheWrite1h;

const paths = new Map<string, string[]>();

/** The names come from the descriptions of APIs, so there are few of them. */
function pathOf(name: string): string[] {
  if (!paths.has(name)) paths.set(name, name.split('.'));
  return paths.get(name) as string[];
}

/** Works a thing out once for each format. */
function perFormat<Value>(make: (format: UsageFormat) => Value): (format: UsageFormat) => Value {
  const known = new Map<UsageFormat, Value>();
  return (format) => known.get(format) ?? (known.set(format, make(format)).get(format) as Value);
}

const figuresOf = perFormat(({ input, output, cacheRead, cacheWrite, cacheWrite1h, total }) =>
  [input, output, cacheRead, cacheWrite, cacheWrite1h, total].flatMap((figures) => figures ?? []),
);

/** The parts of a JSON answer that its usage is read from. */
export const usagePathsOf = perFormat((format) => {
  const atTop = figuresOf(format).filter((figure) => typeof figure === 'string');
  return [...(format.at ?? atTop), format.resultIndex ?? [], 'status'].flat().map(pathOf);
});

/** Figures are running totals, so the latest that is a number stands. */
type Figures = Map<Figure, number>;

function note(figures: Figures, format: UsageFormat, usage: Json): Figures {
  for (const figure of figuresOf(format)) {
    const value = typeof figure === 'string' ? valueAt(usage, pathOf(figure)) : figure(usage);
    const count = value === undefined || typeof value === 'object' ? undefined : readCost(value);
    if (count !== undefined) figures.set(figure, count);
  }
  return figures;
}

function stepOf(figures: Figures, format: UsageFormat, model?: unknown): Step {
  const sum = (names: readonly Figure[] = []): number =>
    names.reduce((total: number, name) => total + (figures.get(name) ?? 0), 0);
  const [stated, cachedInput, written] = [
    sum(format.input),
    sum(format.cacheRead),
    sum(format.cacheWrite),
  ];
  const cacheWrite1h = Math.min(written, sum(format.cacheWrite1h));
  return {
    input: format.countsCacheApart ? stated : Math.max(0, stated - cachedInput - written),
    cachedInput,
    cacheWrite: written - cacheWrite1h,
    cacheWrite1h,
    output: Math.max(sum(format.output), sum(format.total) - stated),
    model: typeof model === 'string' ? model.toLowerCase() : undefined,
  };
}

/** What has been reported in one API's format. */
class Report {
  private readonly results = new Map<unknown, Figures>();
  private isByResult = false;
  private itemized: Step[] | undefined = undefined;

  constructor(readonly format: UsageFormat) {}

  /** Undefined until the input has been stated. */
  get steps(): Step[] | undefined {
    const { format } = this;
    const stated = [...this.results.values()].filter((figures) =>
      format.input.some((name) => figures.has(name)),
    );
    if (stated.length === 0) return this.itemized;
    return this.itemized ?? stated.map((figures) => stepOf(figures, format));
  }

  /** Whether it has the usage of fewer results than the call asked for. */
  lacks(answers: number): boolean {
    return this.isByResult && this.results.size < answers;
  }

  /** Gives whether the event had any figure. */
  read(event: Json, answers: number): boolean {
    const { format, results } = this;
    let hasFigures = false;
    for (const usage of format.at?.map((place) => valueAt(event, pathOf(place))) ?? [event]) {
      if (typeof usage !== 'object' || usage === null) continue;
      // This check spares the events of other formats a search for each figure.
      if (!format.at && !((format.input[0] as string) in usage)) continue;
      this.isByResult = answers > 1 && format.isOfOneResult?.(event) === true;
      const index = this.isByResult
        ? results.size
        : format.resultIndex && event[format.resultIndex];
      if (!results.has(index) && results.size < MOST_RESULTS) results.set(index, new Map());
      hasFigures = note(results.get(index) ?? new Map(), format, usage as Json).size > 0;
      this.itemized =
        format
          .steps?.(usage as Json)
          ?.map((step) => stepOf(note(new Map(), format, step), format, step.model)) ??
        this.itemized;
    }
    return hasFigures;
  }
}

/** What an answer has said of its tokens so far, in the words of any API that it may be from. */
export class ReportedUsage {
  /** Whether nothing later can raise the figures. */
  isFinal = false;
  hasFailed = false;
  private readonly reports: Report[];
  private readonly estimate = new TokenEstimate();
  private streamedTokens = 0;
  private isOpening = false;
  private hasEvents = false;

  constructor(
    private readonly apis: readonly Api[],
    private readonly answers: number,
  ) {
    this.reports = apis.map(({ usage }) => new Report(usage));
  }

  /** Undefined until the input has been stated. */
  get steps(): readonly Step[] | undefined {
    for (const { steps } of this.reports) if (steps) return steps;
    return undefined;
  }

  /** A generous estimate of the output that has been streamed. */
  get streamed(): number {
    return Math.ceil(this.streamedTokens * GENEROSITY);
  }

  /** Takes an event of a stream, or the wanted parts of a whole answer. */
  read(event: Json): void {
    this.hasEvents = true;
    this.countText(event);
    const { error, type, status } = event;
    if (error || type === 'error' || type === 'response.failed' || status === 'failed')
      this.hasFailed = true;
    for (const report of this.reports) {
      if (!report.read(event, this.answers)) continue;
      this.isOpening = report.format.isOpening?.(event) ?? false;
      this.isFinal =
        report.format.isLast?.(event) === true &&
        report.steps !== undefined &&
        !report.lacks(this.answers);
    }
  }

  /** The answer has ended as it should. */
  end(): void {
    if (
      this.isOpening ||
      this.hasFailed ||
      this.reports.some((report) => report.lacks(this.answers))
    )
      return;
    const isZero =
      this.hasEvents &&
      this.streamedTokens === 0 &&
      this.apis.every(({ usage }) => usage.omitsZeros);
    this.isFinal ||= isZero || this.steps !== undefined;
  }

  private countText(event: Json): void {
    const before = this.estimate.tokens;
    let hasText = false;
    for (const { text = [] } of this.apis)
      for (const place of text) hasText = this.addText(valueAt(event, pathOf(place)), 0) || hasText;
    if (hasText) this.streamedTokens += Math.max(1, this.estimate.tokens - before);
  }

  /** Gives whether there was any. */
  private addText(value: unknown, depth: number): boolean {
    if (typeof value === 'string') {
      this.estimate.add(value);
      return value !== '';
    }
    if (typeof value !== 'object' || value === null || depth > 8) return false;
    let hasText = false;
    for (const key in value) {
      if (!NOT_OUTPUT.test(key)) hasText = this.addText((value as Json)[key], depth + 1) || hasText;
    }
    return hasText;
  }
}
