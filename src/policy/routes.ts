import { percentDecode } from '../core/text.ts';
import { resolvedPaths } from './exact-paths.ts';
import { matchesRoute } from './match.ts';
import { MatchIndex } from './match-index.ts';
import { isPlain, type Reading } from './paths.ts';
import type { PolicyRequest } from './request.ts';
import type { Route, Upstream } from './settings.ts';

/** Where a request goes. */
export interface Destination {
  readonly upstream: Upstream;
  /** The path and query that the upstream gets. */
  readonly target: string;
  readonly isRewritten: boolean;
}

// `..` in any spelling that a server may resolve, also after decoding twice.
const CLIMBS = /(^|[/\\]|%(25)?(2f|5c))(\.|%(25)?2e){2}($|[/\\;#]|%(25)?(2f|5c|3b))/i;

const routeIndex = new MatchIndex<Route>(({ match }) => [match]);

/** By the first route that matches. */
export function destinationOf(
  routes: readonly Route[],
  request: PolicyRequest,
): Destination | 'NO_ROUTE' | 'BAD_PATH' | 'BAD_REQUEST' {
  let exactPaths: string[] | undefined;
  for (const route of routeIndex.candidates(routes, request)) {
    const { upstream, stripPrefix, isExact } = route;
    if (isExact) {
      exactPaths ??= resolvedPaths(request.path);
      const fitting = exactPaths.filter((path) => takes(route, request, path));
      if (fitting.length === 0) continue;
      // Servers disagree on whether it is this route's or another's.
      if (fitting.length < exactPaths.length) return 'BAD_PATH';
    } else if (!takes(route, request)) continue;
    // The answer to a TRACE repeats the request, and would show the caller what was added.
    if (upstream.headers.length > 0 && request.methods.includes('TRACE')) return 'BAD_REQUEST';
    if (stripPrefix === undefined && upstream.basePath === '') {
      return { upstream, target: request.sent.target, isRewritten: false };
    }
    const rest = after(stripPrefix ?? [], request.path);
    // An exact route may not leave `/x/../api/y` to a route that is for other paths.
    if (rest === undefined && isExact && route.match.path && !isPlain(request.path))
      return 'BAD_PATH';
    if (rest === undefined) continue;
    // It would leave the prefix, and could come back under a name that its limits do not have.
    if (CLIMBS.test(rest)) return 'BAD_PATH';
    return {
      upstream,
      target: (upstream.basePath + rest || '/') + request.query,
      isRewritten: true,
    };
  }
  return 'NO_ROUTE';
}

function takes({ match, except }: Route, request: PolicyRequest, exactPath?: string): boolean {
  return (
    matchesRoute(match, request, exactPath) &&
    !except?.some((each) => matchesRoute(each, request, exactPath))
  );
}

/** What follows the prefix in a path. Undefined if it does not start with that. */
function after(prefix: Reading, path: string): string | undefined {
  let rest = path;
  for (const segment of prefix) {
    const [whole = '', sent = ''] = /^\/+([^/]*)/.exec(rest) ?? [];
    if (percentDecode(sent).toLowerCase() !== segment) return undefined;
    rest = rest.slice(whole.length);
  }
  // Some servers take what follows two slashes for a host.
  return rest.replace(/^[/\\]+/, '/');
}
