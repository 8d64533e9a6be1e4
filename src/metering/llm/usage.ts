import { readCost } from '../../admission/settlement.ts';
import { TokenEstimate } from './token-estimate.ts';

// Text that is still in the making may take more tokens than it seems to.
const GENEROSITY = 1.25;

/** Where an answer or an event has its usage. */
export const USAGE_PLACES = ['usage', 'usageMetadata', 'response.usage', 'message.usage'];

const ANTHROPIC_INPUT = ['input_tokens', 'cache_creation_input_tokens', 'cache_read_input_tokens'];

type Json = Record<string, unknown>;

export function valueAt(value: unknown, path: readonly string[]): unknown {
  return path.reduce((outer, key) => (outer as Json | null | undefined)?.[key], value);
}

const USAGE_PATHS = USAGE_PLACES.map((place) => place.split('.'));

/** What a response has said of its tokens so far, in the words of any maker. */
export class ReportedUsage {
  /** Whether nothing later can raise the figures. */
  isFinal = false;
  hasFailed = false;
  private readonly figures = new Map<string, number>();
  private readonly estimate = new TokenEstimate();
  private streamedTokens = 0;
  /** Anthropic's first event has a usage that says nothing yet of the output. */
  private isOpening = false;

  /** Anthropic's steps of one call. Its totals leave out those that compact the conversation. */
  iterations: Json[] = [];

  get input(): number | undefined {
    const stated =
      this.sum('prompt_tokens') ??
      this.sum(...ANTHROPIC_INPUT) ??
      this.sum('promptTokenCount', 'toolUsePromptTokenCount');
    return stated === undefined ? undefined : stated + this.compacted(ANTHROPIC_INPUT);
  }

  get output(): number {
    const stated =
      this.sum('completion_tokens') ??
      this.sum('output_tokens') ??
      this.sum('candidatesTokenCount', 'thoughtsTokenCount');
    // Some servers count reasoning in the total alone.
    const rest = (this.sum('total_tokens') ?? 0) - (this.input ?? 0);
    return Math.max(stated ?? 0, rest) + this.compacted(['output_tokens']);
  }

  /** A generous estimate of the output that has been streamed. */
  get streamed(): number {
    return Math.ceil(this.streamedTokens * GENEROSITY);
  }

  /** Figures are running totals, so the latest stands. */
  note(name: string, value: unknown): void {
    const figure = readCost(value);
    if (figure !== undefined) this.figures.set(name, figure);
  }

  /** The response has ended as it should. */
  end(): void {
    this.isFinal ||= this.input !== undefined && !this.isOpening && !this.hasFailed;
  }

  noteEvent(event: Json): void {
    const { type, choices, candidates, delta, error } = event;
    const made = Array.isArray(choices)
      ? choices.map((each) => each?.delta ?? each?.text)
      : Array.isArray(candidates)
        ? candidates.map((each) => each?.content)
        : delta;
    const before = this.estimate.tokens;
    if (this.addText(made, 0)) this.streamedTokens += Math.max(1, this.estimate.tokens - before);
    if (error || type === 'error') this.hasFailed = true;

    for (const path of USAGE_PATHS) {
      const usage = valueAt(event, path);
      if (typeof usage !== 'object' || usage === null) continue;
      for (const [name, value] of Object.entries(usage)) this.note(name, value);
      const { iterations } = usage as Json;
      if (Array.isArray(iterations)) this.iterations = iterations;
      this.isOpening = type === 'message_start';
      this.isFinal = this.input !== undefined && isLast(event);
    }
  }

  private compacted(names: readonly string[]): number {
    return this.iterations
      .filter((step) => step?.type === 'compaction')
      .flatMap((step) => names.map((name) => readCost(step[name]) ?? 0))
      .reduce((a, b) => a + b, 0);
  }

  private sum(...names: string[]): number | undefined {
    const given = names.flatMap((name) => this.figures.get(name) ?? []);
    return given.length > 0 ? given.reduce((a, b) => a + b) : undefined;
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

const NOT_OUTPUT = /^(type|role|id|data|stop_reason)$|signature$/i;

function isLast({ type, delta, choices, candidates }: Json): boolean {
  if (type === 'message_delta') return Boolean((delta as Json | undefined)?.stop_reason);
  if (Array.isArray(choices)) return choices.length === 0;
  if (Array.isArray(candidates)) return candidates.every((each) => each?.finishReason);
  return /^response\.(completed|incomplete|failed)$/.test(`${type}`);
}
