import { type Network, UpstreamServer } from './server.ts';
import type { UpstreamSettings } from './settings.ts';

/** The servers of one upstream. */
export class Pool {
  private turn = 0;

  constructor(readonly servers: readonly UpstreamServer[]) {}

  /** The one with the fewest requests in flight. One that is down is chosen only if all others are. */
  choose(except: readonly UpstreamServer[]): UpstreamServer | undefined {
    const { servers } = this;
    let best: UpstreamServer | undefined;
    // Equals take turns.
    this.turn = (this.turn + 1) % servers.length;
    for (let i = 0; i < servers.length; i++) {
      const server = servers[(this.turn + i) % servers.length] as UpstreamServer;
      if (except.includes(server)) continue;
      if (!best || (server.isUp === best.isUp ? server.inFlight < best.inFlight : server.isUp)) {
        best = server;
      }
    }
    return best;
  }
}

/** The pools of a policy. A server that the next policy also has keeps its connections. */
export class Pools {
  private servers = new Map<string, UpstreamServer>();
  // A request that arrived before a reload still finds the pool of its own policy.
  private readonly byUpstream = new WeakMap<UpstreamSettings, Pool>();

  constructor(private readonly network: Network) {}

  get(upstream: UpstreamSettings): Pool {
    return this.byUpstream.get(upstream) as Pool;
  }

  use(upstreams: readonly UpstreamSettings[]): void {
    const earlier = this.servers;
    this.servers = new Map();
    for (const upstream of upstreams) {
      const servers = upstream.urls.map((url) => {
        const id = `${url.origin} ${JSON.stringify(upstream.tls)}`;
        const known = this.servers.get(id) ?? earlier.get(id);
        const server = known ?? new UpstreamServer(url, upstream.tls, this.network);
        this.servers.set(id, server);
        return server;
      });
      this.byUpstream.set(upstream, new Pool(servers));
    }
    for (const [id, server] of earlier) if (!this.servers.has(id)) server.close();
  }
}
