import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { forEachPaced } from '../core/pace.ts';
import type { ReplicatedMap } from '../core/replicated-map.ts';
import type { Store } from '../core/store.ts';
import { isInFleet, replicatedMapOf } from '../core/store-roles.ts';
import { type RecentRefusal, RecentRefusals } from './recent-refusals.ts';
import type { TopLists } from './top-keys.ts';

const PUBLISH_EVERY_MS = 2000;
const LOST_AFTER_MS = 7000;
/** A process that ends without a word stays in sight for this long, so that somebody notices. */
const REPORT_LIFE_MS = 15 * 60_000;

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
  // A process of an earlier version reports none of the following.
  readonly pid?: number;
  /** Where it listens, by the name of each listener. */
  readonly addresses?: Readonly<Record<string, string>>;
  readonly policyLoadedAt?: string;
  /** The settings that its file has changed, and that only a restart takes up. */
  readonly needsRestart?: readonly string[];
  readonly reportedAt?: string;
}

/** Shares this process's state and its recent refusals with the fleet, and reads those of the others. */
export class FleetReports {
  readonly refusals = new RecentRefusals();
  reloadError: string | null = null;
  needsRestart: readonly string[] = [];
  addresses: Readonly<Record<string, string>> = {};
  /** Set where the most refused and heaviest keys are counted. */
  top: (() => TopLists) | undefined = undefined;
  private policy = { policyHash: '', policyLoadedAt: '' };
  private isClosed = false;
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

  /** Reading the same policy again does not make it newer. */
  set policyHash(policyHash: string) {
    if (policyHash === this.policy.policyHash) return;
    this.policy = { policyHash, policyLoadedAt: new Date(this.processes.now).toISOString() };
  }

  publish(): Promise<unknown> {
    // A report after the last would make a process that shut down look lost.
    if (this.isClosed) return Promise.resolve();
    const { id, node, version, addresses, reloadError, needsRestart, processes } = this;
    const startedAt = new Date(performance.timeOrigin).toISOString();
    const report: ProcessReport = {
      id,
      node,
      name: hostname(),
      version,
      startedAt,
      pid: process.pid,
      addresses,
      ...this.policy,
      reloadError,
      needsRestart,
      reportedAt: new Date(processes.now).toISOString(),
      top: this.top?.(),
    };
    return Promise.all([
      processes.put(id, JSON.stringify(report), processes.now + REPORT_LIFE_MS),
      this.refusals.publish(this.refusalPages, id),
    ]);
  }

  /** `lost` are those that have stopped reporting. While Redis is away, `isWhole` is false, and there is only what was last heard. */
  async readProcesses(): Promise<{
    isWhole: boolean;
    all: ProcessReport[];
    lost: ProcessReport[];
  }> {
    const since = this.processes.now - LOST_AFTER_MS;
    await this.publish();
    const { isWhole, all } = await this.readAll<ProcessReport>(this.processes);
    const isLost = ({ id, reportedAt }: ProcessReport): boolean =>
      id !== this.id && reportedAt !== undefined && Date.parse(reportedAt) <= since;
    return { isWhole, all: all.filter((each) => !isLost(each)), lost: all.filter(isLost) };
  }

  async readRefusals(): Promise<{ isWhole: boolean; all: RecentRefusal[] }> {
    await this.refusals.publish(this.refusalPages, this.id);
    return this.readAll(this.refusalPages);
  }

  async close(): Promise<void> {
    this.isClosed = true;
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
