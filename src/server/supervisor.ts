import cluster, { type Worker } from 'node:cluster';
import { once } from 'node:events';
import { nextStopSignal } from '../cli/signals.ts';
import type { Logger } from '../observe/log.ts';
import type { OpenPort } from './admin.ts';

const FIRST_RESTART_MS = 200;
const LONGEST_RESTART_MS = 10_000;
const HAS_ADMIN_PORT = 'WEIRGATE_SUPERVISOR_HAS_ADMIN_PORT';

/** In a worker, whose own policy may be newer than the one that the supervisor started with. */
export const supervisorHasAdminPort = (): boolean => process.env[HAS_ADMIN_PORT] === 'true';

/** Runs this same command in `count` processes that share the port. Each is a node of the fleet. */
export async function superviseWorkers(
  count: number,
  log: Logger,
  admin?: OpenPort,
): Promise<void> {
  const workers = new Set<Worker>();
  let stopping = false;

  /** Gives the URL that the worker serves, or undefined if it ended first. */
  const fork = (): Promise<string | undefined> =>
    new Promise((resolve) => {
      const worker = cluster.fork({ [HAS_ADMIN_PORT]: admin !== undefined });
      workers.add(worker);
      worker.on('error', (err) => log.error({ err }, 'a worker failed'));
      worker.on('message', (message) => typeof message === 'string' && resolve(message));
      worker.once('exit', () => {
        workers.delete(worker);
        resolve(undefined);
      });
    });

  let restartMs = FIRST_RESTART_MS;
  const replace = (worker: Worker, code: number, signal: string): void => {
    if (stopping) return;
    log.error({ worker: worker.process.pid, code, signal }, 'a worker ended, and will be replaced');
    setTimeout(async () => {
      if (!stopping && (await fork())) restartMs = FIRST_RESTART_MS;
    }, restartMs);
    restartMs = Math.min(restartMs * 2, LONGEST_RESTART_MS);
  };

  process.on('SIGHUP', () => {
    for (const worker of workers) if (worker.isConnected()) worker.send('reload');
  });
  const stopSignal = nextStopSignal();
  // One goes first, so that a busy port or a wrong password is reported once.
  const url = await fork();
  if (url === undefined) {
    admin?.close();
    process.exitCode = 1;
    return;
  }
  cluster.on('exit', replace);
  await Promise.all(Array.from({ length: count - 1 }, fork));
  admin?.setServing(true);
  log.info({ url, admin: admin?.url, workers: count }, 'listening');

  const signal = await stopSignal;
  admin?.setServing(false);
  log.info({ signal }, 'draining');
  stopping = true;
  const exits = [...workers].map((worker) => once(worker, 'exit'));
  for (const worker of workers) worker.process.kill(signal);
  await Promise.all(exits);
  log.info('stopped');
  // A replacement may still be on its timer.
  process.exit();
}

/** In a worker: tells the supervisor that it serves, and resolves when it should drain. */
export function serveAsWorker(url: string): Promise<NodeJS.Signals> {
  process.on('message', (message) => message === 'reload' && process.emit('SIGHUP'));
  // Ctrl+C reaches the whole process group, and then the supervisor's own signal follows.
  const stopSignal = new Promise<NodeJS.Signals>((resolve) =>
    process.on('SIGTERM', resolve).on('SIGINT', resolve),
  );
  process.send?.(url);
  return stopSignal;
}
