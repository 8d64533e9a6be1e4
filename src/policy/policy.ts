// This folder says what a request is charged: its route, its caller, the limits that match it, and
// their keys and costs. It charges nothing itself, and it also runs off Node.

import { DEFAULT_MAX_WAITING } from '../admission/admitter.ts';
import type { Observer } from '../core/observer.ts';
import { type Evaluation, evaluate } from './evaluation.ts';
import { USUAL_KEY_PLACES } from './key-places.ts';
import type { Wanted } from './patterns.ts';
import type { SentRequest } from './request.ts';
import { matchesOf } from './rule.ts';
import type { PolicySettings } from './settings.ts';

export interface Policy extends PolicySettings {
  /** Exempts, identifies, matches and prices. It answers at once, unless a token is new. */
  evaluate(sent: SentRequest, observer?: Observer): Evaluation | Promise<Evaluation>;
}

function namedPlansOf({ rules = [], exempt = [], directory }: Partial<PolicySettings>): Wanted[] {
  const matched = [...rules.flatMap(matchesOf), ...exempt].flatMap(({ plan = [] }) => plan);
  const listed = directory?.consumers().flatMap(({ plan }) => plan ?? []) ?? [];
  return [...new Set([...rules.flatMap(({ plans }) => [...plans.keys()]), ...matched, ...listed])];
}

/** Fills in the defaults, and takes the fair queues out of `rules`. */
export function createPolicy(given: Partial<PolicySettings>): Policy {
  return {
    rules: given.rules?.filter(({ limit }) => !limit.fairQueue) ?? [],
    queues: given.rules?.filter(({ limit }) => limit.fairQueue) ?? [],
    routes: given.routes,
    directory: given.directory,
    tokens: given.tokens,
    trustedProxies: given.trustedProxies ?? 0,
    apiKeyIn: given.apiKeyIn ?? USUAL_KEY_PLACES,
    addressHeader: given.addressHeader,
    refusesUnknown: given.refusesUnknown ?? false,
    exempt: given.exempt ?? [],
    public: given.public ?? [],
    headers: given.headers ?? ['x-ratelimit'],
    cors: given.cors,
    refusals: given.refusals ?? new Map(),
    tokenRules: given.rules?.filter(({ tokens }) => tokens) ?? [],
    namedPlans: namedPlansOf(given),
    decisionLog: given.decisionLog ?? 'none',
    quotaPath: given.quotaPath,
    maxBody: given.maxBody ?? 32 * 2 ** 20,
    maxWaiting: given.maxWaiting ?? DEFAULT_MAX_WAITING,
    maxPathLength: given.maxPathLength,
    evaluate(sent, observer = {}) {
      return evaluate(this, sent, observer);
    },
  };
}
