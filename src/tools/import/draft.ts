import type { Finding } from './findings.ts';

const MAX_NAME_LENGTH = 58;

export interface Refusal {
  readonly status?: number | undefined;
  readonly body?: unknown;
}

export const FORBIDDEN = 403;

/** Whether a policy can refuse with this status. */
export const isRefusalStatus = (status: number): boolean => status >= 400 && status <= 599;

export interface DraftLimit {
  readonly name: string;
  /** Where it came from, for a comment. */
  readonly origin: string;
  /** A second comment, on a limit that closes requests. */
  readonly howToOpen?: string | undefined;
  readonly settings: Record<string, unknown>;
  readonly refusal: Refusal;
}

/** A policy that is yet to be printed. */
export interface Draft {
  /** The keys that go above `limits`. */
  readonly settings: Record<string, unknown>;
  readonly limits: readonly DraftLimit[];
  readonly consumers?: ReadonlyMap<string, unknown> | undefined;
  /** The variables that must hold secrets of the original, which are not printed. */
  readonly secrets?: readonly string[] | undefined;
  readonly findings: readonly Finding[];
}

/** A value from the environment. All other text is printed so that it stays text. */
export class Variable {
  constructor(
    readonly name: string,
    readonly fallback?: string,
  ) {}
}

/** Hands out names that are short enough for a policy, and never the same one twice. */
export class Names {
  private readonly uses = new Map<string, number>();

  take(wanted: string): string {
    const name = wanted.replace(/^(__proto__|<<|)$/, 'unnamed').slice(0, MAX_NAME_LENGTH);
    const uses = (this.uses.get(name) ?? 0) + 1;
    this.uses.set(name, uses);
    return uses === 1 ? name : this.take(`${name.slice(0, MAX_NAME_LENGTH - 8)}-${uses}`);
  }
}

export const slug = (text: string): string =>
  text.replace(/[^\p{L}\p{N}_.]+/gu, '-').replace(/^-|-$/g, '');

export function writeDuration(ms: number): string {
  if (ms % 60_000 === 0) return `${ms / 60_000}min`;
  return ms % 1000 === 0 ? `${ms / 1000}s` : `${ms}ms`;
}
