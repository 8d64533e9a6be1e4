// Checks the settings of a server against each other.

import type { Route, Upstream } from '../policy/settings.ts';
import type { Endpoint } from '../transport/listen.ts';
import type { ProxyName } from './config.ts';
import type { ReportProblem } from './problems.ts';
import { pointsAt } from './upstream-schema.ts';

export const DEFAULT_LISTEN: Endpoint = { host: '127.0.0.1', port: 8080 };

/** What runs a policy. `behind-gateway` is a middleware that shares its file and its Redis with a server. */
export type Runner = 'server' | 'middleware' | 'behind-gateway';

interface Written {
  readonly listen?: Endpoint | undefined;
  readonly upstream?: Upstream | undefined;
  readonly routes?: readonly Route[][] | undefined;
  readonly forwardAuth?: ProxyName | undefined;
  readonly extProc?: unknown;
  readonly decisionApi?: unknown;
  readonly workers?: number | undefined;
  readonly store?: unknown;
  readonly cors?: unknown;
}

/** `faulty` has the settings that could not be read, which are left out. */
export function checkServerSettings(
  written: Written,
  runner: Runner,
  report: ReportProblem,
  faulty: ReadonlySet<unknown> = new Set(),
): void {
  const { listen = DEFAULT_LISTEN, upstream, routes, store, workers = 1 } = written;
  if (!faulty.has('workers') && !faulty.has('store') && workers > 1 && store === undefined) {
    report(['workers'], 'would multiply every limit, as each would count alone: add a Redis store');
  }
  if (
    ['upstream', 'routes', 'listen', 'forwardAuth', 'extProc', 'decisionApi'].some((key) =>
      faulty.has(key),
    )
  )
    return;
  if (written.forwardAuth) {
    if (written.cors)
      report(['cors'], `cannot go with forwardAuth: set it in ${written.forwardAuth}`);
    if (upstream || routes)
      report(['forwardAuth'], 'takes the place of upstream and routes: remove one');
  } else if (
    !upstream &&
    !routes &&
    !written.extProc &&
    !written.decisionApi &&
    runner === 'server'
  ) {
    report(['upstream'], 'is required, such as http://127.0.0.1:3000');
  }
  const loop = "is the gateway's own address: change it, or change listen";
  if (upstream && pointsAt(upstream, listen)) report(['upstream'], loop);
  routes?.forEach(([route], i) => {
    if (route && pointsAt(route.upstream, listen)) report(['routes', i, 'upstream'], loop);
  });
}
