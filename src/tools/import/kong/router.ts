// Kong's router: which route takes each request.

import type { Findings } from '../findings.ts';
import { canBeStripped } from '../routes.ts';
import { always, type Choices } from '../selection/choices.ts';
import { type Condition, covers, mayOverlap, where } from '../selection/condition.ts';
import { type Pattern, prefix, subtree } from '../selection/pattern.ts';
import { escapeRegex, NO_RE2, type Regex, regexOf } from '../selection/regex.ts';
import { type Declared, isForGrpcAlone, isForHttp, type Route } from './declared.ts';
import { isTemplate } from './entity.ts';
import { reachOf } from './expression.ts';
import { pathRegex, plainStartOf } from './paths.ts';
import {
  headerRequirements,
  hostRequirements,
  methodRequirement,
  template,
} from './requirements.ts';

/** A route, by one of its paths. Kong ranks each path apart. */
export interface RoutePath {
  readonly route: Route;
  readonly path: string;
  readonly stripPrefix?: string | undefined;
  /** Whether Kong strips something from the path that `stripPrefix` cannot. */
  readonly cannotStrip?: boolean;
}

/** Which route takes each request. One that has none gets a 404, from Kong and from the policy. */
export type RouteTable = Choices<RoutePath | undefined>;

export const routesIn = (table: RouteTable): Route[] => [
  ...new Set(table.flatMap(({ outcome }) => outcome?.route ?? [])),
];

/** Requests that Kong may give to a route and the table does not, so that another route could get them. */
export interface Gap {
  readonly route: Route;
  readonly requests: Choices<boolean>;
  /** Why the route cannot be read. Without it, the gap is the paths that only begin like a stripped one. */
  readonly problem: string | undefined;
}

/** What Kong's router compares, from the first to decide to the last. The higher value wins. */
const RANKED_BY = [
  'isExpression',
  'kindsOfCondition',
  'hasOnlyPlainHosts',
  'headerCount',
  'isRegex',
  'priority',
  'pathLength',
] as const;

type Rank = Partial<Record<(typeof RANKED_BY)[number], number | boolean>>;

interface Entry {
  readonly route: Route;
  readonly when: Condition;
  readonly rank: Rank;
  /** Without it, the entry is a gap. */
  readonly routePath?: RoutePath | undefined;
  /** For the gap beside a stripped path, the requests under that path, none of which is in the gap. */
  readonly beside?: Condition;
  readonly problem?: string | undefined;
}

/** The routes in the order of Kong's router, which leaves out those of a disabled service. */
export function routerOf(
  { root, routes }: Declared,
  findings: Findings,
): { table: RouteTable; gaps: Gap[] } {
  const marksRegexes = !/^[012](\.|$)/.test(root.text('_format_version') ?? '');
  const entries = routes.items
    .filter(({ entity, service }) => isForHttp(entity) && service?.entity.flag('enabled') !== false)
    .flatMap((route) => entriesOf(route, marksRegexes))
    .sort((a, b) => compareRanks(b.rank, a.rank));
  reportTies(entries, findings);

  const table = entries.flatMap(({ when, routePath }) =>
    routePath ? { when, outcome: routePath } : [],
  );
  const gaps = entries.flatMap((entry, i) => (entry.routePath ? [] : (gapAt(entries, i) ?? [])));
  return { table: [...table, ...always(undefined)], gaps };
}

/** Kong's choice between routes of equal rank depends on their ids or ages, and not on the file's order. */
function reportTies(ranked: readonly Entry[], findings: Findings): void {
  let peers: Entry[] = [];
  for (const entry of ranked.filter(({ routePath }) => routePath)) {
    if (peers[0] && compareRanks(peers[0].rank, entry.rank) !== 0) peers = [];
    const rival = peers.find((peer) => peer.route !== entry.route && shareRequests(peer, entry));
    peers.push(entry);
    if (!rival) continue;
    findings.lose(
      entry.route.entity.place,
      `Kong may give a request to either ${rival.route.name} or ${entry.route.name}, and the policy gives it to the first`,
    );
  }
}

/** Two different regexes can seldom be proved to exclude each other, so they are taken to. */
function shareRequests(a: Entry, b: Entry): boolean {
  if (a.routePath?.path === b.routePath?.path) return mayOverlap(a.when, b.when);
  return covers(a.when, b.when) || covers(b.when, a.when);
}

function gapAt(entries: readonly Entry[], index: number): Gap | undefined {
  const { route, when, problem, beside } = entries[index] as Entry;
  const isRival = (other: Entry): boolean =>
    other.routePath !== undefined &&
    mayOverlap(when, other.when) &&
    !(beside && covers(beside, other.when));
  // With no later route to fall to, these get a 404.
  if (problem === undefined && !entries.slice(index).some(isRival)) return undefined;
  const earlier = entries.slice(0, index).filter(isRival);
  const spared = earlier.map((other) => ({ when: other.when, outcome: false }));
  return { route, problem, requests: [...spared, { when, outcome: true }, ...always(false)] };
}

function compareRanks(a: Rank, b: Rank): number {
  return RANKED_BY.map((key) => Number(a[key] ?? 0) - Number(b[key] ?? 0)).find(Boolean) ?? 0;
}

function entriesOf(route: Route, marksRegexes: boolean): Entry[] {
  const { entity } = route;
  const expression = entity.text('expression');
  if (expression !== undefined) {
    const rank = { isExpression: true };
    return reachOf(expression).map((when) => ({ route, when, rank, problem: 'is an expression' }));
  }
  const [methods = [], hosts = [], snis = [], paths = []] = [
    'methods',
    'hosts',
    'snis',
    'paths',
  ].map((key) => entity.texts(key));
  const headers = headerRequirements(route);
  const rank: Rank = {
    kindsOfCondition: [methods, hosts, snis, paths, headers].filter(({ length }) => length).length,
    hasOnlyPlainHosts: hosts.length > 0 && !hosts.some((host) => host.includes('*')),
    headerCount: headers.length,
  };
  const byPath = (paths.length > 0 ? paths : ['/']).flatMap((path) =>
    pathEntries(route, path, marksRegexes),
  );
  return hostRequirements(hosts.length > 0 ? hosts : snis).flatMap((host) => {
    const others = [methodRequirement(methods), host, ...headers];
    const problem = others.find((each) => each.problem)?.problem;
    return byPath.map((entry) => ({
      ...entry,
      when: [...others.flatMap(({ when }) => when), ...entry.when],
      rank: { ...rank, ...entry.rank },
      routePath: problem ? undefined : entry.routePath,
      problem: problem ?? entry.problem,
    }));
  });
}

function pathEntries(route: Route, path: string, marksRegexes: boolean): Entry[] {
  const { entity } = route;
  const strips = entity.flag('strip_path') ?? !isForGrpcAlone(entity);
  const isRegex = marksRegexes ? path.startsWith('~') : /[^\w.~/%-]/.test(path);
  const rank: Rank = isRegex
    ? { isRegex, priority: entity.number('regex_priority') ?? 0 }
    : { pathLength: path.length };
  const entry = (patterns: Pattern[], rest: Partial<Entry>): Entry => ({
    route,
    when: where('path', patterns),
    rank,
    ...rest,
  });
  if (isTemplate(path)) {
    // Rendered, it may be of any length, or a regex.
    const highest = { isRegex: true, priority: Number.MAX_SAFE_INTEGER };
    return [entry([plainStartOf(path)], { rank: highest, problem: template('paths') })];
  }
  if (isRegex) {
    const regex = pathRegex(path);
    return regex
      ? [entry([regex], { routePath: { route, path, cannotStrip: strips } })]
      : [entry([plainStartOf(path)], { problem: `has the path ${path}, which ${NO_RE2}` })];
  }
  if (!path.startsWith('/')) entity.refuse('paths', `the path ${path} must start with / or ~`);

  const stripPrefix = (strips && canBeStripped(path) && path.replace(/\/$/, '')) || undefined;
  const routePath = { route, path, stripPrefix, cannotStrip: strips && !canBeStripped(path) };
  if (path.endsWith('/') || stripPrefix === undefined)
    return [entry([prefix(path)], { routePath })];
  // Kong's /api also takes /apiary, and stripPrefix takes only whole segments.
  const whole = entry(subtree(path), { routePath });
  return [whole, entry([regexOf(`^${escapeRegex(path)}[^/]`) as Regex], { beside: whole.when })];
}
