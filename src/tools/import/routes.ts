import { DEFAULT_TIMEOUT_MS } from '../../config/upstream-schema.ts';
import { Variable, writeDuration } from './draft.ts';
import type { Findings } from './findings.ts';
import { type Choices, simplifiedByValue } from './selection/choices.ts';
import { type Condition, compacted, covers, mayOverlap } from './selection/condition.ts';
import {
  canBeWritten,
  oneOrAll,
  unionOf,
  writeMatch,
  writeMatches,
} from './selection/written-match.ts';

const DEFAULT_PORT = 8080;
const LOCAL = /^(localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])$/;

/** How an HTTPS upstream is checked, and what it is shown. All but the first are names of files. */
export interface UpstreamTls {
  readonly servername?: string | undefined;
  readonly ca?: string | undefined;
  readonly cert?: string | undefined;
  readonly key?: string | undefined;
}

/** Where some requests are sent. */
export interface Target {
  readonly urls: readonly string[];
  readonly stripPrefix?: string | undefined;
  readonly preservesHost: boolean;
  /** Set on each request. `Host` may be one. */
  readonly headers?: Readonly<Record<string, string>> | undefined;
  readonly timeoutMs?: number | undefined;
  readonly protocol?: 'http2' | undefined;
  readonly tls?: UpstreamTls | undefined;
}

/** The URLs of a pool that has Unix sockets, or why a policy cannot have it. Undefined if it has none. */
export function socketUrlsOf(
  members: readonly string[],
  scheme: string,
  basePath: string,
): string[] | string | undefined {
  const sockets = members.filter((each) => each.startsWith('unix:'));
  if (sockets.length === 0) return undefined;
  if (!sockets.every((each) => /^unix:\/[^\s:,?#$]+$/.test(each)))
    return 'a route needs the full path of a Unix socket';
  if (scheme !== 'http' || /[^/]/.test(basePath))
    return 'a route to a Unix socket can have neither TLS nor a path of its own';
  return members.map((each) => (sockets.includes(each) ? each : `http://${each}`));
}

export const canBeStripped = (path: string): boolean =>
  /^(\/(?!\.\.?(\/|$))[\w.~@-]+)*\/?$/.test(path);

/** For requests that no route may take, and that no limit refuses. */
export const NO_ROUTE = 'no-route';

/** Undefined stands for requests that a limit refuses, or that no later choice would take. */
type Routing = Choices<Target | typeof NO_ROUTE | undefined>;

interface Route {
  when: Condition;
  readonly target: Target;
  /** The earlier choices of no route. */
  readonly gaps: readonly Condition[];
}

/** The settings `upstream` and `routes`, and `listen` if an upstream has the usual port. */
export function routingOf(
  choices: Routing,
  file: string,
  findings: Findings,
): Record<string, unknown> {
  const routes: Route[] = [];
  let gaps: Condition[] = [];
  for (const { when: clauses, outcome: target } of simplifiedByValue(choices)) {
    const when = withoutGaps(compacted(clauses), gaps);
    if (target === NO_ROUTE) {
      gaps = [...gaps, when];
      continue;
    }
    if (target && !canBeWritten(when)) {
      findings.lose(
        file,
        `a route to ${target.urls[0]} needs two patterns at once, and is left out`,
      );
      continue;
    }
    const last = routes.at(-1);
    const union = last && last.target === target && last.gaps === gaps && unionOf(last.when, when);
    if (last && union) last.when = union;
    else if (target) routes.push({ when, target, gaps });
  }
  if (routes.length === 0) return { upstream: new Variable('UPSTREAM', 'http://127.0.0.1:3000') };

  const port = freePort(routes.flatMap(({ target }) => target.urls));
  const written = routes.map(writeRoute);
  const { match, except, stripPrefix } = written.at(-1) ?? {};
  const fallback = (match ?? except ?? stripPrefix) === undefined ? written.pop() : undefined;
  return {
    listen: port === DEFAULT_PORT ? undefined : `127.0.0.1:${port}`,
    upstream: fallback?.upstream,
    routes: written.length > 0 ? written : undefined,
  };
}

/** Drops the paths that an earlier gap takes whole, so that they need no exception. */
function withoutGaps(when: Condition, gaps: readonly Condition[]): Condition {
  return when.map((clause) => {
    if (clause.field !== 'path') return clause;
    const patterns = clause.patterns.filter((pattern) => {
      const alone = when.map((each) => (each === clause ? { ...each, patterns: [pattern] } : each));
      return !gaps.some((gap) => covers(gap, alone));
    });
    return patterns.length > 0 ? { ...clause, patterns } : clause;
  });
}

function writeRoute({ when, target, gaps }: Route): Record<string, unknown> {
  const exceptions = gaps.filter((gap) => mayOverlap(gap, when));
  const isExact = [when, ...exceptions].flat().some(({ field }) => field !== 'host');
  return {
    match: when.length > 0 ? writeMatch(when, 'route') : undefined,
    except: exceptions.length > 0 ? oneOrAll(writeMatches(exceptions, 'route')) : undefined,
    exact: isExact || undefined,
    stripPrefix: target.stripPrefix,
    upstream: writeUpstream(target),
  };
}

function freePort(urls: readonly string[]): number {
  const local = urls
    .flatMap((url) => URL.parse(url) ?? [])
    .filter(({ hostname }) => LOCAL.test(hostname));
  const taken = new Set(local.map(({ port }) => Number(port)));
  let port = DEFAULT_PORT;
  while (taken.has(port)) port++;
  return port;
}

function writeUpstream(target: Target): unknown {
  const { urls, preservesHost, headers, protocol, tls, timeoutMs = DEFAULT_TIMEOUT_MS } = target;
  const url = oneOrAll([...new Set(urls)]);
  const timeout = timeoutMs === DEFAULT_TIMEOUT_MS ? undefined : writeDuration(timeoutMs);
  const isUsual = headers?.Host !== undefined || preservesHost !== urls[0]?.startsWith('https:');
  const preserveHost = isUsual ? undefined : preservesHost;
  const options = { protocol, ...tls, preserveHost, headers, timeout, idleTimeout: timeout };
  return Object.values(options).some((each) => each !== undefined) ? { url, ...options } : url;
}
