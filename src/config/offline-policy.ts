import type { Config } from './config.ts';
import { isMapValue } from './fields.ts';
import { loadPolicy, type Overrides, type Place } from './load.ts';

/** A replay or a test reaches no server, so a production policy needs none of its secrets or files. */
export function loadOfflinePolicy(
  file: string,
  at?: Place,
  { withTimeouts = false } = {},
): Promise<Config> {
  return loadPolicy(file, {}, (written) => withoutServers(written, withTimeouts), at);
}

function withoutServers(written: Overrides, withTimeouts: boolean): Overrides {
  const {
    listen,
    tls,
    forwardAuth,
    extProc,
    decisionApi,
    store,
    database,
    state,
    workers,
    admin,
    webhooks,
    upstream,
    routes,
    ...rest
  } = written;
  // Each upstream has its own seats in a fair queue, so those that differ must still differ.
  const standIns = new Map<string, string>();
  const standInFor = (real: unknown): Overrides => {
    const servers = serversOf(real);
    if (!standIns.has(servers)) standIns.set(servers, `http://upstream-${standIns.size}.invalid`);
    return { url: standIns.get(servers), ...(withTimeouts && timeoutOf(real)) };
  };
  const unplugged = (route: unknown): unknown =>
    isMapValue(route) ? { ...route, upstream: standInFor(route.upstream) } : route;
  return {
    ...rest,
    routes: routes === undefined ? routes : [routes].flat().map(unplugged),
    upstream: upstream === undefined && routes !== undefined ? upstream : standInFor(upstream),
    jwt: written.jwt && withoutKeys(written.jwt),
    // Its customers are kept in a server, so it is no mistake that the file lists none.
    consumers: written.consumers ?? ((admin ?? store ?? database) ? {} : written.consumers),
  };
}

/** Behind a proxy, or in an application, no timeout of ours applies. */
function timeoutOf(upstream: unknown): Overrides {
  if (upstream === undefined) return { timeout: '24h' };
  return isMapValue(upstream) ? { timeout: upstream.timeout } : {};
}

function withoutKeys(jwt: unknown): Overrides {
  const { tenantClaim, planClaim } = isMapValue(jwt) ? jwt : ({} as Overrides);
  return { secret: 'a stand-in, as no token is verified offline', tenantClaim, planClaim };
}

/** An upstream's origins. One that cannot be read, for a variable in it, is taken as it is written. */
function serversOf(upstream: unknown): string {
  return `${isMapValue(upstream) ? upstream.url : upstream}`
    .split(',')
    .map((url) => url.trim())
    .map((url) => URL.parse(url.includes('://') ? url : `http://${url}`)?.origin ?? url)
    .sort()
    .join();
}
