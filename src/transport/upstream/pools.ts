import type { Upstream } from '../../policy/settings.ts';
import { Member, type Network } from './server.ts';

/** The servers of one upstream. */
export class Pool {
  private turn = 0;

  constructor(readonly members: readonly Member[]) {}

  /** The one with the fewest requests in flight. One that is down is chosen only if all others are. */
  choose(except: readonly Member[]): Member | undefined {
    const { members } = this;
    let best: Member | undefined;
    // Equals take turns.
    this.turn = (this.turn + 1) % members.length;
    for (let i = 0; i < members.length; i++) {
      const member = members[(this.turn + i) % members.length] as Member;
      if (except.includes(member)) continue;
      if (!best || (member.isUp === best.isUp ? member.inFlight < best.inFlight : member.isUp)) {
        best = member;
      }
    }
    return best;
  }
}

/** The pools of a policy. A server that the next policy also has keeps its connections. */
export class Pools {
  private members = new Map<string, Member>();
  // A request that arrived before a reload still finds the pool of its own policy.
  private readonly byUpstream = new WeakMap<Upstream, Pool>();

  constructor(private readonly network: Network) {}

  get(upstream: Upstream): Pool {
    return this.byUpstream.get(upstream) as Pool;
  }

  use(upstreams: readonly Upstream[]): void {
    const earlier = this.members;
    this.members = new Map();
    for (const upstream of upstreams) {
      const members = upstream.urls.map((url) => {
        const id = `${url.origin} ${upstream.ca}`;
        const known = this.members.get(id) ?? earlier.get(id);
        const member = known ?? new Member(url, upstream.ca, this.network);
        this.members.set(id, member);
        return member;
      });
      this.byUpstream.set(upstream, new Pool(members));
    }
    for (const [id, member] of earlier) if (!this.members.has(id)) member.close();
  }
}
