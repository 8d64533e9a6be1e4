// What an answer says of its tokens.

import { type Api, type Json, pathOf, valueAt } from './api.ts';
import { IMITATED } from './apis/index.ts';
import { Report, usagePathsOf } from './report.ts';
import { inputOf, outputOf, type Step } from './step.ts';
import { TokenEstimate } from './token-estimate.ts';

// The estimate of streamed text is raised by this much, so that it is seldom too low.
const STREAM_MARGIN = 1.25;
const ENDINGS = [['status'], ['done']];
const NOT_OUTPUT = /^(type|role|id|data|stop_reason)$|signature$/i;

/** What an answer has said of its tokens so far, in the words of any API that it may be from. */
export class ReportedUsage {
  /** Whether nothing later can raise the figures. */
  isFinal = false;
  hasFailed = false;
  private readonly reports: Report[] = [];
  /** The first of those that has stated the input. */
  private report: Report | undefined = undefined;
  private readonly estimate = new TokenEstimate();
  private streamedTokens = 0;
  private isOpening = false;
  private mayBeIdle = false;

  constructor(
    private readonly apis: readonly Api[],
    answers: number,
  ) {
    for (const { usage } of apis) this.reports.push(new Report(usage, answers));
    for (const format of apis.length > 0 ? IMITATED : [])
      if (!apis.some(({ usage }) => usage === format))
        this.reports.push(new Report(format, answers));
  }

  /** The parts of a JSON answer that it reads. */
  get paths(): string[][] {
    const paths = [...ENDINGS];
    for (const { format } of this.reports) paths.push(...usagePathsOf(format));
    return paths;
  }

  /** Undefined until the input has been stated. Some servers fill in zeros before that, or for good. */
  get steps(): readonly Step[] | undefined {
    const steps = this.report?.steps;
    return this.streamedTokens === 0 || steps?.some((step) => inputOf(step) + outputOf(step) > 0)
      ? steps
      : undefined;
  }

  /** A generous estimate of the output that has been streamed. */
  get streamed(): number {
    return Math.ceil(this.streamedTokens * STREAM_MARGIN);
  }

  /** Takes an event of a stream, or the wanted parts of a whole answer. */
  read(event: Json): void {
    // Ollama gives up on a model that repeats itself, and then reports nothing.
    this.mayBeIdle = event.done !== false && event.done !== 'false';
    this.countText(event);
    const { error, type, status } = event;
    if (error || type === 'error' || type === 'response.failed' || status === 'failed')
      this.hasFailed = true;
    for (const report of this.report ? [this.report] : this.reports) {
      if (!report.read(event) || (this.report === undefined && report.steps === undefined))
        continue;
      this.report = report;
      this.isOpening = report.format.isOpening?.(event) ?? false;
      this.isFinal = report.format.isLast?.(event) === true && this.isWhole;
      return;
    }
  }

  /** The answer has ended as it should. */
  end(): void {
    const isZero =
      this.mayBeIdle &&
      this.streamedTokens === 0 &&
      this.apis.every(({ usage }) => usage.omitsZeros);
    // The figures of a stream that failed may be from before its last words.
    const mayBeStale = this.isOpening || (this.hasFailed && this.streamedTokens > 0);
    this.isFinal ||= isZero || (this.isWhole && !mayBeStale);
  }

  private get isWhole(): boolean {
    return this.steps !== undefined && !this.report?.isPartial;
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
