import type { Worker } from 'node:cluster';
import type { IncomingMessage } from 'node:http';
import type { Admin } from '../../config/config.ts';
import { sleep } from '../../core/sleep.ts';
import { joined, type MetricFamily } from '../../observe/metrics/families.ts';
import { joinedQueues } from '../../observe/queue-states.ts';
import type { TopLists } from '../../observe/top-keys.ts';
import type { AdminNode } from '../admin-port.ts';
import type { Requester } from '../api/call.ts';
import type { RouteMatch } from '../api/dispatch.ts';
import type { TopQuery } from '../api/inputs.ts';
import { ApiError } from '../api-error.ts';
import type { NodeReport } from '../node-report.ts';
import { joinedLists } from '../rankings.ts';
import type { Reply } from '../reply.ts';
import { WorkerLink } from './worker-link.ts';
import type { WorkerPortInfo } from './worker-port.ts';

// A key may be the node's heaviest without being near the top in any one worker.
const KEYS_FROM_EACH = 256;
/** Kubernetes gives a probe one second. */
const READY_WAIT_MS = 500;

const noWorker = (): ApiError => new ApiError('NOT_READY', 'No worker is serving. Try again.');

/** In the supervisor: answers for all the workers as one node. */
export class AllWorkers implements AdminNode {
  /** Those that serve, each with its last report. */
  private readonly reports = new Map<WorkerLink, NodeReport | undefined>();
  /** What ended workers had counted. A sum that fell would look to Prometheus like a restart. */
  private retired: Promise<MetricFamily[]> = Promise.resolve([]);
  private latest: NodeReport | undefined = undefined;

  /** `onAdmin` gets the settings of each policy that the worker takes up. */
  add(worker: Worker, onAdmin: (admin: Admin) => void): void {
    let link: WorkerLink | undefined;
    // Its other messages are strings, and are for the supervisor itself.
    worker.on('message', (info: WorkerPortInfo | string) => {
      if (typeof info === 'string' || worker.isDead()) return;
      link ??= new WorkerLink(info);
      this.reports.set(link, this.reports.get(link));
      if (info.admin) onAdmin(info.admin);
    });
    worker.once('exit', () => {
      if (link === undefined) return;
      const totals = this.reports.get(link)?.metrics.filter(({ type }) => type !== 'gauge') ?? [];
      this.reports.delete(link);
      this.retired = this.retired.then((earlier) => joined([earlier, totals]));
    });
  }

  /** Any worker may get a request, so each must know the customers. One that is too busy to answer counts as ready. */
  async isReady(): Promise<boolean> {
    const asked = [...this.reports.keys()].map((link) => link.ask<boolean>('isReady'));
    const answers = await Promise.all(
      asked.map((answer) => Promise.race([answer, sleep(READY_WAIT_MS)])),
    );
    return answers.length > 0 && answers.every((lines) => lines?.[0] !== false);
  }

  async report(): Promise<NodeReport> {
    const refresh = async (link: WorkerLink): Promise<void> => {
      const [rest, ...metrics] = (await link.ask<object>('report')) ?? [];
      if (rest === undefined || !this.reports.has(link)) return;
      const report = { ...(rest as NodeReport), metrics: metrics as MetricFamily[] };
      this.reports.set(link, report);
      this.latest = report;
    };
    await Promise.all([...this.reports.keys()].map(refresh));
    const { latest, retired } = this;
    const workers = this.reports.size;
    if (latest === undefined) throw noWorker();
    const current = [...this.reports.values()].map((report) => report?.metrics ?? []);
    const queues = joinedQueues([...this.reports.values()].flatMap((each) => each?.queues ?? []));
    return { ...latest, workers, queues, metrics: await joined([...current, await retired]) };
  }

  async top(asked: TopQuery): Promise<TopLists> {
    const query = { ...asked, count: KEYS_FROM_EACH };
    const answers = await Promise.all(
      [...this.reports.keys()].map((link) => link.ask<TopLists>('top', query)),
    );
    return joinedLists(answers.map((lines) => lines?.[0]));
  }

  async topElsewhere(query: TopQuery): Promise<TopLists> {
    return joinedLists((await this.anyWorker().ask<TopLists>('topElsewhere', query)) ?? []);
  }

  async handle({ route }: RouteMatch, message: IncomingMessage, caller: Requester): Promise<Reply> {
    return this.anyWorker().proxy(message, { caller }, route.upload !== undefined);
  }

  /** Any one will do, since they share Redis and the database. */
  private anyWorker(): WorkerLink {
    const links = [...this.reports.keys()];
    const link = links.find(({ isSilent }) => !isSilent) ?? links[0];
    if (link === undefined) throw noWorker();
    return link;
  }
}
