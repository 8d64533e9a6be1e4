import type { Config } from '../config/config.ts';
import { stampOf, watchStamp } from '../config/watch.ts';
import { OneAtATime } from '../core/one-at-a-time.ts';
import { SetupError } from '../core/setup-error.ts';
import type { Logger } from '../observe/log.ts';

const LONGEST_REPORTED_ERROR = 4000;
const RETRY_MS = 1000;
/** Time alone can remove a cause, as when a customer's own numbers lapse. */
const RETRIES_PER_FORCED_TRY = 60;

/** Refuses a valid policy for a reason outside its file, such as customers on a plan that it drops. */
export class TemporaryRefusal extends SetupError {
  constructor(
    problems: string[],
    /** Whether that may have changed since. */
    readonly mayHaveCleared: () => boolean,
  ) {
    super(problems);
  }
}

export interface PolicySource {
  readonly file: string;
  /** The file's stamp from before the running policy was read. */
  readonly stamp: string;
  load(): Promise<Config>;
}

/** The server that a reloaded policy goes to. */
interface ReloadTarget {
  /** Throws if the server cannot take the policy. */
  apply(policy: Config): Promise<void>;
  /** Hears of each reload that worked, with the changed settings that only a restart takes up. */
  reloaded(needsRestart: readonly string[]): void;
  failed(error: string): void;
}

/** One reading of the file, which may have failed. */
interface Reading {
  readonly stamp: string;
  readonly policy: Promise<Config>;
}

/** Settings that are fixed once the server has started. */
const NEED_RESTART: Record<string, (policy: Config) => unknown> = {
  listen: ({ listen }) => listen,
  tls: ({ tls }) => tls !== undefined,
  store: ({ store }) => store,
  database: ({ database }) => database,
  state: ({ state }) => state,
  workers: ({ workers }) => workers,
  maxKeys: ({ maxKeys }) => maxKeys,
  maxConnections: ({ maxConnections }) => maxConnections,
  'extProc.listen': ({ extProc }) => extProc?.listen,
  'extProc.tls': ({ extProc }) => [extProc?.tls !== undefined, extProc?.tls?.ca !== undefined],
  'decisionApi.listen': ({ decisionApi }) => decisionApi?.listen,
  'decisionApi.tls': ({ decisionApi }) => decisionApi?.tls !== undefined,
  'admin.listen': ({ admin }) => admin?.listen,
};

/** The file of a policy, with a `load` that may add settings from elsewhere. Call it before loading. */
export async function policySource(
  file: string,
  load: PolicySource['load'],
): Promise<PolicySource> {
  return { file, stamp: await stampOf(file), load };
}

/** Hands a server its policy again when the file changes, and when asked to. */
export class Reloader {
  private readonly turns = new OneAtATime();
  private readonly stopWatching: () => void;
  private isClosed = false;
  private lastReadStamp: string | undefined = undefined;
  /** A large policy is read early, while the watcher makes sure that the file is whole. */
  private early: Reading | undefined = undefined;
  private retrying: NodeJS.Timeout | undefined = undefined;

  constructor(
    private readonly source: PolicySource,
    private readonly startedWith: Config,
    private readonly log: Logger,
    private readonly target: ReloadTarget,
  ) {
    this.stopWatching = watchStamp(
      () => stampOf(source.file),
      source.stamp,
      () => this.turns.run(() => this.reloadIfUnread()),
      () =>
        this.turns.run(async () => {
          this.early = await this.read();
        }),
    );
  }

  /** Never rejects: a policy with errors is logged, and the running one stays. */
  reload(): Promise<void> {
    return this.turns.run(() => this.reloadNow());
  }

  close(): void {
    this.isClosed = true;
    clearInterval(this.retrying);
    this.stopWatching();
  }

  /** An edit that is followed by SIGHUP has been read by the time the watcher reports it. */
  private async reloadIfUnread(): Promise<void> {
    if (this.lastReadStamp !== (await stampOf(this.source.file))) await this.reloadNow();
    this.early = undefined;
  }

  /** On a retry, `earlier` is the last refusal, which is not reported twice. */
  private async reloadNow(earlier?: Error): Promise<void> {
    clearInterval(this.retrying);
    try {
      await this.readAndApply();
    } catch (error) {
      if ((error as Error).message !== earlier?.message) this.report(error as Error);
      if (error instanceof TemporaryRefusal && !this.isClosed) this.retryAfter(error);
    }
  }

  private retryAfter(refusal: TemporaryRefusal): void {
    let retries = 0;
    this.retrying = setInterval(() => {
      if (++retries < RETRIES_PER_FORCED_TRY && !refusal.mayHaveCleared()) return;
      clearInterval(this.retrying);
      this.turns.run(() => this.reloadNow(refusal));
    }, RETRY_MS).unref();
  }

  private async read(): Promise<Reading> {
    const stamp = await stampOf(this.source.file);
    const policy = this.source.load();
    await policy.catch(() => {});
    return { stamp, policy };
  }

  private async readAndApply(): Promise<void> {
    const { early, log, startedWith } = this;
    const { file } = this.source;
    this.early = undefined;
    const reading = early?.stamp === (await stampOf(file)) ? early : await this.read();
    this.lastReadStamp = reading.stamp;
    const policy = await reading.policy;
    // If the file was written to as we read it, the watcher comes back when that is over.
    if (reading.stamp !== (await stampOf(file)) || this.isClosed) return;
    await this.target.apply(policy);
    const settings = Object.entries(NEED_RESTART)
      .filter(([, pick]) => JSON.stringify(pick(policy)) !== JSON.stringify(pick(startedWith)))
      .map(([name]) => name);
    this.target.reloaded(settings);
    log.info({ file, limits: policy.rules.length + policy.queues.length }, 'reloaded the policy');
    if (settings.length > 0) log.warn({ settings }, 'these changes need a restart');
  }

  private report(err: Error): void {
    const { file } = this.source;
    this.target.failed(err.message.slice(0, LONGEST_REPORTED_ERROR));
    const detail = err instanceof SetupError ? { problems: err.problems } : { err };
    this.log.error({ file, ...detail }, 'the policy has errors, so the running one stays');
  }
}
