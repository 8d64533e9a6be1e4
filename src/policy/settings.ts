import type { Trust } from './address.ts';
import type { Callers } from './identity.ts';
import type { Match, StrictMatch } from './match.ts';
import type { HeaderStyle } from './options.ts';
import type { Rule } from './rule.ts';

export interface Upstream {
  readonly url: URL;
  /** That of `url`, which would work it out anew each time. */
  readonly origin: string;
  /** How long it may take to connect, and then to begin its answer. */
  readonly timeoutMs: number;
  readonly preserveHost: boolean;
  /** PEM certificates to trust in place of the usual ones. */
  readonly ca: string | undefined;
}

export interface Route {
  readonly match: Match;
  readonly upstream: Upstream;
}

export interface Cors {
  /** As a browser writes them, or `*`. */
  readonly origins: readonly string[];
  readonly credentials: boolean;
}

export interface PolicySettings extends Callers {
  readonly rules: readonly Rule[];
  /** Undefined where the front proxies nothing. */
  readonly routes: readonly Route[] | undefined;
  readonly trustedProxies: Trust;
  readonly refusesUnknown: boolean;
  readonly exempt: readonly StrictMatch[];
  /** Requests that need no key, and keep their limits. */
  readonly public: readonly StrictMatch[];
  readonly headers: readonly HeaderStyle[];
  readonly cors: Cors | undefined;
  readonly maxWaiting: number;
  /** Undefined where no path is matched. */
  readonly maxPathLength: number | undefined;
}
