import type { Findings } from '../findings.ts';
import { canBeStripped } from '../routes.ts';
import { always, type Choice, type Choices } from '../selection/choices.ts';
import { ALWAYS, type Condition, methodIn, where } from '../selection/condition.ts';
import { hostPattern, is, type Pattern, prefix, subtree } from '../selection/pattern.ts';
import { NO_RE2, regexOf } from '../selection/regex.ts';
import { type Declared, type Route, speaksHttp } from './declared.ts';

/** A route, by one of its paths. */
export interface Way {
  readonly route: Route;
  readonly stripPrefix: string | undefined;
}

interface Ranked extends Choice<Way> {
  /** Compared from the left. The highest is tried first. */
  readonly rank: readonly number[];
}

/** The routes in the order of Kong's router. A request that has none gets a 404 from both. */
export function waysOf({ root, routes }: Declared, findings: Findings): Choices<Way | undefined> {
  const marksRegexes = !/^[012]\./.test(root.text('_format_version') ?? '');
  const ranked = routes.items
    .filter(
      ({ entity, service }) => speaksHttp(entity) && service?.entity.flag('enabled') !== false,
    )
    .flatMap((route) => rankedWays(route, marksRegexes, findings));
  ranked.sort((a, b) => b.rank.map((n, i) => n - (a.rank[i] ?? 0)).find(Boolean) ?? 0);
  return [...ranked, ...always(undefined)];
}

function rankedWays(route: Route, marksRegexes: boolean, findings: Findings): Ranked[] {
  const { entity, name } = route;
  if (entity.has('expression')) {
    findings.lose(
      entity.place,
      `the route ${name} is an expression, and is left out with its limits`,
    );
    return [];
  }
  const [methods, hosts, snis, paths] = [
    entity.texts('methods'),
    entity.texts('hosts'),
    entity.texts('snis'),
    entity.texts('paths'),
  ];
  const headers = headerConditions(route, findings);
  if (!headers) return [];
  if (snis.length > 0 || hosts.some((host) => /:\d+$/.test(host))) {
    findings.note(
      entity.place,
      `the route ${name} is chosen by its host, whatever the port or the SNI`,
    );
  }
  const names = (hosts.length > 0 ? hosts : snis).map((host) =>
    hostPattern(host.replace(/:\d+$/, '')),
  );
  const rest = [
    ...(methods.length > 0 ? methodIn(methods.map((method) => method.toUpperCase())) : ALWAYS),
    ...(names.length > 0 ? where('host', names) : ALWAYS),
    ...headers,
  ];
  const kinds = [methods, hosts, snis, paths, headers].filter(({ length }) => length > 0).length;
  const hasPlainHosts = hosts.length > 0 && !hosts.some((host) => host.includes('*'));
  const rank = [kinds, Number(hasPlainHosts), headers.length];
  const strips = entity.flag('strip_path') ?? true;

  return (paths.length > 0 ? paths : ['/']).flatMap((path): Ranked[] => {
    const way = (
      patterns: Pattern[],
      stripPrefix: string | undefined,
      ...order: number[]
    ): Ranked[] => [
      {
        when: [...rest, ...where('path', patterns)],
        outcome: { route, stripPrefix },
        rank: [...rank, ...order],
      },
    ];
    const isRegex = marksRegexes ? path.startsWith('~') : /[^\w.~/%-]/.test(path);
    if (!isRegex && !path.startsWith('/'))
      entity.refuse('paths', `the path ${path} must start with / or ~`);
    const isStrippable = !isRegex && canBeStripped(path);
    if (strips && !isStrippable) {
      findings.note(
        entity.place,
        `strip_path cannot be done for ${path}, so the upstream gets the whole path`,
      );
    }
    if (!isRegex) {
      // stripPrefix takes whole segments. Limits and keys must then go by those too, as they follow the route.
      const stripPrefix = strips && isStrippable ? path.replace(/\/$/, '') || undefined : undefined;
      const isWhole = stripPrefix !== undefined || path.endsWith('/');
      return way(isWhole ? subtree(path) : [prefix(path)], stripPrefix, 0, 0, path.length);
    }
    const source = path.replace(/^~?\^?/, '');
    // Kong ties a regex to the start of the path, in all of its alternatives.
    const plain = regexOf(`^${source}`);
    const regex = plain?.isAnchored ? plain : regexOf(`^(?:${source})`);
    if (regex) return way([regex], undefined, 1, entity.number('regex_priority') ?? 0, 0);
    findings.lose(
      entity.place,
      `${path} ${NO_RE2}, so that path of ${name} is left out with its limits`,
    );
    return [];
  });
}

function headerConditions({ entity, name }: Route, findings: Findings): Condition | undefined {
  const headers = entity.child('headers');
  const clauses = [];
  for (const header of headers.keys()) {
    const values = headers.texts(header);
    const [only = ''] = values;
    const regex = values.length === 1 && only.startsWith('~*') && regexOf(only.slice(2), true);
    if (regex === undefined) {
      findings.lose(
        headers.place,
        `${only} ${NO_RE2}, so the route ${name} is left out with its limits`,
      );
      return undefined;
    }
    const patterns = regex ? [regex] : values.map((value) => is(value, true));
    clauses.push(...where(`header:${header.toLowerCase()}`, patterns));
  }
  return clauses;
}
