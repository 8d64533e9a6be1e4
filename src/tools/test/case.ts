import type { HeaderList } from '../../http/fields.ts';
import type { Claims } from '../../policy/directory.ts';
import type { SentRequest } from '../../policy/request.ts';

export interface Case {
  readonly name: string;
  /** In epoch milliseconds. */
  readonly start: number;
  readonly steps: readonly Step[];
}

/** One request, which may be repeated. */
export interface Step {
  /** Since the start of its case. */
  readonly atMs: number;
  readonly repeat: number;
  readonly everyMs: number;
  readonly request: SentRequest;
  readonly body: Buffer;
  /** Those of a Bearer token that is taken to be valid. */
  readonly claims: Claims | undefined;
  readonly upstream: UpstreamAnswer;
  readonly expect: Expectation;
}

export interface UpstreamAnswer {
  readonly status: number;
  readonly headers: HeaderList;
  readonly body: Buffer;
  readonly takesMs: number;
}

/** With the keys of the file. Durations are in milliseconds. */
export interface Expectation {
  readonly admitted?: number | undefined;
  readonly status?: number | undefined;
  readonly limit?: string | undefined;
  readonly retryAfter?: number | undefined;
  readonly wait?: number | undefined;
  /** Null for one that must be absent. */
  readonly headers?: Readonly<Record<string, string | null>> | undefined;
  /** The whole text, or a part of the JSON. */
  readonly body?: unknown;
}

/** What a caller got. */
export interface Answer {
  /** When its request was sent, since the start of its case. */
  readonly sentAtMs: number;
  /** Until it was passed on or turned away. */
  readonly waitMs: number;
  readonly isAdmitted: boolean;
  readonly status: number;
  readonly headers: HeaderList;
  readonly body: string;
  /** The limit that refused it. */
  readonly limit: string | undefined;
}
