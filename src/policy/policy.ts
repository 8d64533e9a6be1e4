import type { Observer } from '../core/observer.ts';
import { Evaluation } from './evaluation.ts';
import type { SentRequest } from './request.ts';
import type { PolicySettings } from './settings.ts';

export interface Policy extends PolicySettings {
  /** Exempts, identifies, matches and prices. It answers at once, unless a token is new. */
  evaluate(sent: SentRequest, observer?: Observer): Evaluation | Promise<Evaluation>;
}

/** Fills in the defaults. */
export function createPolicy(given: Partial<PolicySettings>): Policy {
  return {
    rules: given.rules ?? [],
    routes: given.routes,
    directory: given.directory,
    tokens: given.tokens,
    trustedProxies: given.trustedProxies ?? 0,
    refusesUnknown: given.refusesUnknown ?? false,
    exempt: given.exempt ?? [],
    public: given.public ?? [],
    headers: given.headers ?? ['x-ratelimit'],
    cors: given.cors,
    maxWaiting: given.maxWaiting ?? 10_000,
    maxPathLength: given.maxPathLength,
    evaluate(sent, observer = {}) {
      return new Evaluation(this, sent, observer).run();
    },
  };
}
