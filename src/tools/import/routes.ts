import { Variable, writeDuration } from './draft.ts';
import type { Findings } from './findings.ts';
import { type Choices, mapOutcomes, simplified } from './selection/choices.ts';
import { type Condition, compacted } from './selection/condition.ts';
import { canBeWritten, oneOrAll, unionOf, writeMatch } from './selection/written-match.ts';

const DEFAULT_TIMEOUT_MS = 60_000;
const DEFAULT_PORT = 8080;
const LOCAL = /^(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])$/;

/** Where some requests are sent. */
export interface Target {
  readonly urls: readonly string[];
  readonly stripPrefix?: string | undefined;
  readonly preservesHost: boolean;
  /** Set on each request. `Host` may be one. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly timeoutMs?: number | undefined;
}

export const canBeStripped = (path: string): boolean =>
  /^(\/(?!\.\.?(\/|$))[\w.~@-]+)*\/?$/.test(path);

/** Without the choices that lead where their requests would go anyway. */
export function fewestRoutes(choices: Choices<Target | undefined>): Choices<Target | undefined> {
  const known = new Map<string, Target | undefined>();
  return simplified(
    mapOutcomes(choices, (target) => {
      const text = JSON.stringify(target);
      if (!known.has(text)) known.set(text, target);
      return known.get(text);
    }),
  );
}

/** The settings `upstream` and `routes`, and `listen` if an upstream has the usual port. */
export function routingOf(
  choices: Choices<Target | undefined>,
  file: string,
  findings: Findings,
): Record<string, unknown> {
  const routes: { when: Condition; target: Target }[] = [];
  for (const { when: clauses, outcome: target } of fewestRoutes(choices)) {
    const when = compacted(clauses);
    if (target && !canBeWritten(when)) {
      findings.lose(
        file,
        `a route to ${target.urls[0]} needs two patterns at once, and is left out`,
      );
      continue;
    }
    const last = routes.at(-1);
    const union = last && last.target === target && unionOf(last.when, when);
    if (last && union) last.when = union;
    else if (target) routes.push({ when, target });
  }
  if (routes.length === 0) return { upstream: new Variable('UPSTREAM', 'http://127.0.0.1:3000') };

  const port = freePort(routes.flatMap(({ target }) => target.urls));
  const last = routes.at(-1);
  const fallback = last?.when.length === 0 && !last.target.stripPrefix ? routes.pop() : undefined;
  const written = routes.map(({ when, target }) => ({
    match: when.length > 0 ? writeMatch(when, 'loose') : undefined,
    stripPrefix: target.stripPrefix,
    upstream: writeUpstream(target),
  }));
  return {
    listen: port === DEFAULT_PORT ? undefined : `127.0.0.1:${port}`,
    upstream: fallback && writeUpstream(fallback.target),
    routes: written.length > 0 ? written : undefined,
  };
}

function freePort(urls: readonly string[]): number {
  const local = urls.map((url) => new URL(url)).filter(({ hostname }) => LOCAL.test(hostname));
  const taken = new Set(local.map(({ port }) => Number(port)));
  let port = DEFAULT_PORT;
  while (taken.has(port)) port++;
  return port;
}

function writeUpstream(target: Target): unknown {
  const { urls, preservesHost, headers, timeoutMs = DEFAULT_TIMEOUT_MS } = target;
  const url = oneOrAll([...new Set(urls)]);
  const timeout = timeoutMs === DEFAULT_TIMEOUT_MS ? undefined : writeDuration(timeoutMs);
  const isUsual = headers?.Host !== undefined || preservesHost === urls[0]?.startsWith('http:');
  const preserveHost = isUsual ? undefined : preservesHost;
  if ((timeout ?? preserveHost ?? headers) === undefined) return url;
  return { url, preserveHost, headers, timeout, idleTimeout: timeout };
}
