import type { Worker } from 'node:cluster';
import type { Admin } from '../config/config.ts';
import { joined, type MetricFamily } from '../observe/metrics/families.ts';
import { joinedQueues } from '../observe/queue-states.ts';
import type { TopLists } from '../observe/top-keys.ts';
import { ApiError } from './api-error.ts';
import type { ApiAnswer, ApiCall } from './customers/call.ts';
import type { Balances } from './dashboard/api-types.ts';
import type { Inspector, NodeReport } from './inspector.ts';
import { joinedLists } from './rankings.ts';
import type { KeyRequest, TopQuery } from './requests.ts';
import { type AnswerTo, WorkerLink } from './worker-link.ts';

const FIGURES_TIMEOUT_MS = 2000;
const KEYS_TIMEOUT_MS = 30_000;
// A key may lead the node without leading any one worker.
const KEYS_FROM_EACH = 256;

const noWorker = (): ApiError => new ApiError('NOT_READY', 'No worker is serving. Try again.');

/** In the supervisor: answers for all the workers as one node. */
export class WorkerInspector implements Inspector {
  /** Those that serve, each with its last report. */
  private readonly reports = new Map<WorkerLink, NodeReport | undefined>();
  /** What ended workers had counted. A sum that fell would look to Prometheus like a restart. */
  private retired: Promise<MetricFamily[]> = Promise.resolve([]);
  private latest: NodeReport | undefined = undefined;

  get size(): number {
    return this.reports.size;
  }

  /** `onAdmin` gets the settings of each policy that the worker takes up. */
  add(worker: Worker, onAdmin: (admin: Admin) => void): void {
    const link: WorkerLink = new WorkerLink(worker, ({ admin }) => {
      if (!worker.isDead()) this.reports.set(link, this.reports.get(link));
      if (admin) onAdmin(admin);
    });
    worker.once('exit', () => {
      const totals = this.reports.get(link)?.metrics.filter(({ type }) => type !== 'gauge') ?? [];
      this.reports.delete(link);
      this.retired = this.retired.then((earlier) => joined([earlier, totals]));
    });
  }

  async report(): Promise<NodeReport> {
    const refresh = async (link: WorkerLink): Promise<void> => {
      const report = await link.ask('report', undefined, FIGURES_TIMEOUT_MS);
      if (report === undefined || !this.reports.has(link)) return;
      this.reports.set(link, report);
      this.latest = report;
    };
    await Promise.all([...this.reports.keys()].map(refresh));
    const { latest, size: workers, retired } = this;
    if (latest === undefined) throw noWorker();
    const current = [...this.reports.values()].map((report) => report?.metrics ?? []);
    const queues = joinedQueues([...this.reports.values()].flatMap((each) => each?.queues ?? []));
    return { ...latest, workers, queues, metrics: await joined([...current, await retired]) };
  }

  async top(asked: TopQuery): Promise<TopLists> {
    const query = { ...asked, count: KEYS_FROM_EACH };
    const answers = await Promise.all(
      [...this.reports.keys()].map((link) => link.ask('top', query, FIGURES_TIMEOUT_MS)),
    );
    return joinedLists(answers);
  }

  topElsewhere(query: TopQuery): Promise<TopLists> {
    return this.askOne('topElsewhere', query);
  }

  customers(call: ApiCall): Promise<ApiAnswer> {
    return this.askOne('customers', call);
  }

  keys(request: KeyRequest): Promise<Balances> {
    return this.askOne('keys', request);
  }

  /** Any one worker will do, since they share Redis. It is never asked twice: a change would double. */
  private async askOne<Name extends keyof Inspector>(
    method: Name,
    argument: Parameters<Inspector[Name]>[0],
  ): Promise<AnswerTo<Name>> {
    const links = [...this.reports.keys()];
    const link = links.find(({ silent }) => !silent) ?? links[0];
    if (link === undefined) throw noWorker();
    const answer = await link.ask(
      method,
      argument,
      method === 'topElsewhere' ? FIGURES_TIMEOUT_MS : KEYS_TIMEOUT_MS,
    );
    if (answer) return answer;
    throw new ApiError(
      'NOT_READY',
      'The worker did not answer. See whether the change was made before a retry.',
    );
  }
}
