// What a team's calls to models have cost in its billing period, for `quotaPath`. Any caller can ask for
// that at any rate, so answers are remembered, the database is read for one team at a time, and nobody waits long.

import { MILLISECOND } from '../../core/clock.ts';
import { modelOfCostName } from '../../core/money.ts';
import { OneAtATime } from '../../core/one-at-a-time.ts';
import { sleep } from '../../core/sleep.ts';
import type { Window } from '../../core/windows.ts';
import type { Identity, ModelCosts } from '../../policy/directory.ts';
import type { UsageQuery } from '../database/database.ts';
import { dayOf, storableName, type UsageRow } from './rows.ts';

type Costs = Omit<ModelCosts, 'currency'>;

const LONGEST_WAIT_MS = 500;
/** A sum is cached for this many times as long as it took to read, within these bounds. */
const [KEPT_PER_READ, LEAST_KEPT_MS, LONGEST_KEPT_MS] = [50, 2000, 300_000];
const LONGEST_REST_MS = 1000;
const MAX_QUEUED = 64;
const MAX_TEAMS = 10_000;

type Names = Pick<UsageQuery, 'tenant' | 'consumer'>;

/** Times are by `performance.now()`. */
interface Team {
  costs?: Costs;
  staleAt: number;
  /** Resolves when the read is over, or has been waited for long enough. */
  reading?: Promise<void> | undefined;
}

export class TeamCosts {
  private readonly teams = new Map<string, Team>();
  private readonly reads = new OneAtATime();
  private queued = 0;

  constructor(
    /** The usage history, with all that this node has counted. */
    private readonly history: (query: UsageQuery) => AsyncIterable<UsageRow[]>,
    private readonly isAway: () => boolean,
    /** In epoch milliseconds. */
    private readonly now: () => number,
  ) {}

  /** The latest sum that is known, if any is. A consumer with no tenant is a team of its own. It never rejects. */
  async of({ tenant, consumer }: Identity, period: Window): Promise<Costs | undefined> {
    if (tenant === undefined && consumer === undefined) return undefined;
    const names: Names =
      tenant === undefined
        ? { tenant: '', consumer: storableName(consumer) }
        : { tenant: storableName(tenant) };
    const team = this.teamAt(JSON.stringify([names, period.start, period.end]));
    const isDue = team.reading === undefined && team.staleAt <= performance.now();
    if (isDue && this.queued < MAX_QUEUED && !this.isAway()) this.refresh(team, names, period);
    await team.reading;
    return team.costs;
  }

  private teamAt(id: string): Team {
    const team = this.teams.get(id) ?? { staleAt: 0 };
    // The least recently used team is first in the map, and is evicted.
    this.teams.delete(id);
    if (this.teams.size >= MAX_TEAMS) this.teams.delete(this.teams.keys().next().value as string);
    this.teams.set(id, team);
    return team;
  }

  private refresh(team: Team, names: Names, period: Window): void {
    const { promise: reading, end } = waitOfAtMost(LONGEST_WAIT_MS);
    team.reading = reading;
    this.queued++;
    void this.reads.run(async () => {
      const startedAt = performance.now();
      // An outage is logged where it is found, and the last sum stands meanwhile.
      await this.read(team, names, period).catch(() => {});
      const tookMs = performance.now() - startedAt;
      const keptMs = Math.min(Math.max(KEPT_PER_READ * tookMs, LEAST_KEPT_MS), LONGEST_KEPT_MS);
      team.staleAt = performance.now() + keptMs;
      team.reading = undefined;
      this.queued--;
      end();
      await sleep(Math.min(tookMs, LONGEST_REST_MS));
    });
  }

  private async read(team: Team, names: Names, period: Window): Promise<void> {
    const [start, end, at] = [period.start / MILLISECOND, period.end / MILLISECOND, this.now()];
    const byModel = new Map<string, number>();
    for await (const page of this.history({ from: dayOf(start), to: dayOf(at), ...names })) {
      for (const { hour, tokens } of page) {
        if (hour < start || hour >= end) continue;
        for (const [name, millionths] of Object.entries(tokens)) {
          const model = modelOfCostName(name);
          if (model !== undefined) byModel.set(model, (byModel.get(model) ?? 0) + millionths);
        }
      }
    }
    team.costs = { period, at, byModel };
  }
}

function waitOfAtMost(ms: number): { promise: Promise<void>; end(): void } {
  let end = (): void => {};
  const promise = new Promise<void>((resolve) => {
    end = resolve;
    setTimeout(resolve, ms).unref();
  });
  return { promise, end };
}
