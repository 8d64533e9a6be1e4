import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { forEachPaced } from '../core/pace.ts';
import type { ReplicatedMap } from '../core/replicated-map.ts';
import type { Store } from '../core/store.ts';
import { isInFleet, replicatedMapOf } from '../core/store-roles.ts';
import { type RecentRefusal, RecentRefusals } from './recent-refusals.ts';
import type { TopLists } from './top-keys.ts';

const PUBLISH_EVERY_MS = 2000;
const REPORT_LIFE_MS = 7000;

/** What one process tells its fleet of itself. */
export interface ProcessReport {
  readonly id: string;
  /** The same for all the workers of one command. */
  readonly node: string;
  readonly name: string;
  readonly version: string;
  readonly startedAt: string;
  readonly policyHash: string;
  /** What was wrong with the policy, if the last reload failed. */
  readonly reloadError: string | null;
  readonly top?: TopLists | undefined;
}

/** Shares this process's state and its recent refusals with the fleet, and reads those of the others. */
export class FleetReports {
  readonly refusals = new RecentRefusals();
  policyHash = '';
  reloadError: string | null = null;
  /** Set where the most refused and heaviest keys are counted. */
  top: (() => TopLists) | undefined = undefined;
  private readonly id = randomBytes(6).toString('base64url');
  private readonly processes: ReplicatedMap;
  private readonly refusalPages: ReplicatedMap;
  private readonly timer: NodeJS.Timeout | undefined;

  constructor(
    store: Store,
    private readonly version: string,
    readonly node: string,
  ) {
    this.processes = replicatedMapOf(store, 'processes');
    this.refusalPages = replicatedMapOf(store, 'refusals');
    this.timer = isInFleet(store)
      ? setInterval(() => this.publish(), PUBLISH_EVERY_MS).unref()
      : undefined;
  }

  publish(): Promise<unknown> {
    const { id, node, version, policyHash, reloadError, processes } = this;
    const startedAt = new Date(performance.timeOrigin).toISOString();
    const report: ProcessReport = {
      id,
      node,
      name: hostname(),
      version,
      startedAt,
      policyHash,
      reloadError,
      top: this.top?.(),
    };
    return Promise.all([
      processes.put(id, JSON.stringify(report), processes.now + REPORT_LIFE_MS),
      this.refusals.publish(this.refusalPages, id),
    ]);
  }

  /** While Redis is away, `isWhole` is false, and there is only what was last heard. */
  async readProcesses(): Promise<{ isWhole: boolean; all: ProcessReport[] }> {
    await this.publish();
    return this.readAll(this.processes);
  }

  async readRefusals(): Promise<{ isWhole: boolean; all: RecentRefusal[] }> {
    await this.refusals.publish(this.refusalPages, this.id);
    return this.readAll(this.refusalPages);
  }

  async close(): Promise<void> {
    clearInterval(this.timer);
    if (this.timer)
      await Promise.all([
        this.processes.put(this.id, '', this.processes.now),
        this.refusals.publish(this.refusalPages, this.id),
      ]);
  }

  private async readAll<Item>(map: ReplicatedMap): Promise<{ isWhole: boolean; all: Item[] }> {
    const isWhole = await Promise.resolve(map.remote?.catchUp()).then(
      () => true,
      () => false,
    );
    const all: Item[] = [];
    await forEachPaced(map.entries.keys(), (id) =>
      all.push(...[JSON.parse(map.get(id) ?? '[]')].flat()),
    );
    return { isWhole, all };
  }
}
