import type { Trust } from '../http/address.ts';
import type { Cors } from '../http/cors.ts';
import type { HeaderStyle } from '../http/quota-headers.ts';
import type { Refusal } from '../http/refusal.ts';
import type { UpstreamSettings } from '../transport/upstream/settings.ts';
import type { Callers } from './identity.ts';
import type { Match } from './match.ts';
import type { Reading } from './paths.ts';
import type { Rule } from './rule.ts';

export interface Upstream extends UpstreamSettings {
  /** The origins of its servers. Routes to the same servers share a fair queue's seats. */
  readonly name: string;
  /** What goes before each path. It is empty, or has no slash at its end. */
  readonly basePath: string;
  /** Names and values in turn, which are added to each request. */
  readonly headers: readonly string[];
  /** The caller's headers that give way to those, in lower case and with hyphens. */
  readonly replaced: ReadonlySet<string> | undefined;
  /** Whether one of `headers` is a credential. */
  readonly addsCredential: boolean;
  /** The Host to send, whatever the caller's. */
  readonly host: string | undefined;
  readonly preserveHost: boolean;
}

export interface Route {
  readonly match: Match;
  /** Requests that the route leaves to those after it. */
  readonly except?: readonly Match[];
  /** Whether letter case and a trailing slash count, and HEAD is not taken for GET. */
  readonly isExact?: boolean;
  /** A request must start with these segments, and the upstream gets the rest. */
  readonly stripPrefix: Reading | undefined;
  readonly upstream: Upstream;
}

export const DECISION_LOGS = ['none', 'refused', 'all'] as const;

export interface PolicySettings extends Callers {
  /** The limits that keep counters. */
  readonly rules: readonly Rule[];
  /** The fair queues. */
  readonly queues: readonly Rule[];
  /** Undefined where the front proxies nothing. */
  readonly routes: readonly Route[] | undefined;
  readonly trustedProxies: Trust;
  /** The header in which those name the client, in place of X-Forwarded-For. */
  readonly addressHeader: string | undefined;
  readonly refusesUnknown: boolean;
  readonly exempt: readonly Match[];
  /** Requests that need no key, and keep their limits. */
  readonly public: readonly Match[];
  readonly headers: readonly HeaderStyle[];
  readonly cors: Cors | undefined;
  /** The team's own answer, by the name of the limit that refuses. */
  readonly refusals: ReadonlyMap<string, Refusal>;
  /** Those that count a language model's tokens. */
  readonly tokenRules: readonly Rule[];
  readonly decisionLog: (typeof DECISION_LOGS)[number];
  /** The requests that ask for their own balances. */
  readonly quotaPath: Match | undefined;
  readonly maxBody: number;
  readonly maxWaiting: number;
  /** Undefined for limits in code, which read nothing of a head and so need no limits on it. */
  readonly maxPathLength: number | undefined;
}
