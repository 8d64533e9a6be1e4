import type { Config } from '../../config/config.ts';
import { isMapValue } from '../../config/fields.ts';
import { loadPolicy, type Overrides } from '../../config/load.ts';

const STAND_IN = 'http://upstream.invalid';

/** A replay reaches no server, so a production policy needs none of its secrets or files. */
export function loadOfflinePolicy(file: string): Promise<Config> {
  return loadPolicy(file, {}, withoutServers);
}

function withoutServers(written: Overrides): Overrides {
  const { listen, tls, forwardAuth, store, state, workers, admin, upstream, routes, ...rest } =
    written;
  const unplugged = (route: unknown): unknown =>
    isMapValue(route) ? { ...route, upstream: STAND_IN } : route;
  return {
    ...rest,
    routes: routes === undefined ? routes : [routes].flat().map(unplugged),
    upstream: upstream === undefined && routes !== undefined ? upstream : STAND_IN,
    jwt: written.jwt && { secret: 'a stand-in, as a replay verifies no token' },
  };
}
