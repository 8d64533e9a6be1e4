import type { Config } from '../config/config.ts';
import { stampOf, watchStamp } from '../config/watch.ts';
import { SetupError } from '../core/setup-error.ts';
import type { Logger } from '../observe/log.ts';

export interface PolicySource {
  readonly file: string;
  /** The file's stamp from before the running policy was read. */
  readonly stamp: string;
  load(): Promise<Config>;
}

interface Load {
  readonly stamp: string;
  readonly loading: Promise<Config>;
}

/** Settings that are fixed once the process has started. */
const FIXED: Record<string, (policy: Config) => unknown> = {
  listen: ({ listen }) => listen,
  tls: ({ tls }) => tls !== undefined,
  store: ({ store }) => store,
  state: ({ state }) => state,
  workers: ({ workers }) => workers,
  maxKeys: ({ maxKeys }) => maxKeys,
  maxConnections: ({ maxConnections }) => maxConnections,
  'admin.listen': ({ admin }) => admin?.listen,
};

/** Applies the policy anew when its file changes, and on SIGHUP. Gives a function that stops that. */
export function reloadOnChange(
  source: PolicySource,
  started: Config,
  apply: (policy: Config) => void | Promise<void>,
  log: Logger,
  onReload?: (error: string | undefined) => void,
): () => void {
  const { file } = source;
  let latest = Promise.resolve();

  /** A large policy is read while the watcher makes sure that the file is whole. */
  let early: Load | undefined;

  async function read(): Promise<Load> {
    const stamp = await stampOf(file);
    const loading = source.load();
    await loading.catch(() => {});
    return { stamp, loading };
  }

  async function reload(): Promise<void> {
    try {
      const { stamp, loading } = early?.stamp === (await stampOf(file)) ? early : await read();
      early = undefined;
      const policy = await loading;
      // It was written to as we read it. The watcher comes back when that is over.
      if (stamp !== (await stampOf(file))) return;
      await apply(policy);
      onReload?.(undefined);
      log.info({ file, limits: policy.rules.length }, 'reloaded the policy');
      const settings = Object.entries(FIXED)
        .filter(([, pick]) => JSON.stringify(pick(policy)) !== JSON.stringify(pick(started)))
        .map(([name]) => name);
      if (settings.length > 0) log.warn({ settings }, 'these changes need a restart');
    } catch (err) {
      onReload?.((err as Error).message.slice(0, 4000));
      const detail = err instanceof SetupError ? { problems: err.problems } : { err };
      log.error({ file, ...detail }, 'the policy has errors, so the running one stays');
    }
  }

  const reloadInTurn = (): void => {
    latest = latest.then(reload);
  };
  const readEarly = (): void => {
    latest = latest.then(async () => {
      early = await read();
    });
  };
  process.on('SIGHUP', reloadInTurn);
  return watchStamp(() => stampOf(file), source.stamp, reloadInTurn, readEarly);
}
