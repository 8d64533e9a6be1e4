// Chooses this process's role, and turns signals into calls on the server or the supervisor.
import cluster, { type Worker } from 'node:cluster';
import type { Config } from '../config/config.ts';
import { createLogger } from '../observe/log.ts';
import { policySource } from '../server/reload.ts';
import { standaloneRole, workerRole } from '../server/role.ts';
import { Server, type ServerOptions } from '../server/server.ts';
import { HAS_ADMIN_PORT, RELOAD, Supervisor } from '../server/supervisor.ts';
import { standardTracing } from '../server/tracing.ts';
import { exitDespiteExporters } from './exit.ts';
import { passedSocketOf } from './passed-socket.ts';
import { nextStopSignal } from './signals.ts';
import { userStateDirectory } from './state-flags.ts';
import { tuneForProxying } from './v8-tuning.ts';

type Options = Omit<ServerOptions, 'role'>;

/** Serves until a signal stops it. `file` is undefined for a policy that is made from flags. */
export async function runServe(
  file: string | undefined,
  load: () => Promise<Config>,
  logLevel: string,
): Promise<void> {
  const readOptions = async (): Promise<Options> => ({
    source: file === undefined ? undefined : await policySource(file, load),
    policy: await load(),
    log: createLogger(logLevel),
    userStateDirectory: userStateDirectory(),
    passedSocket: passedSocketOf(cluster.worker ? process.ppid : process.pid),
  });
  if (cluster.worker) return runWorker(cluster.worker, readOptions);
  const options = await readOptions();
  if (options.policy.workers > 1) return runSupervisor(options);
  const stopSignal = nextStopSignal();
  const starting = Server.start({ ...options, role: standaloneRole(process.pid, options.log) });
  if (options.source) process.on('SIGHUP', reloader(starting));
  await stopOn(stopSignal, await starting);
}

async function runSupervisor({ policy, log, passedSocket }: Options): Promise<void> {
  const stopSignal = nextStopSignal();
  const starting = Supervisor.start(policy, log, passedSocket);
  process.on('SIGHUP', reloader(starting));
  const supervisor = await starting;
  if (supervisor) await supervisor.stop(await stopSignal);
  else process.exitCode = 1;
}

async function runWorker(worker: Worker, readOptions: () => Promise<Options>): Promise<void> {
  try {
    const options = await readOptions();
    // Ctrl+C reaches the whole process group and the supervisor's own signal follows, so here a
    // second signal must not end the process.
    const stopSignal = new Promise<NodeJS.Signals>((resolve) =>
      process.on('SIGTERM', resolve).on('SIGINT', resolve),
    );
    const role = workerRole({
      pid: process.ppid,
      hasAdminPort: process.env[HAS_ADMIN_PORT] === 'true',
      send: (message) => worker.send(message),
    });
    const starting = Server.start({ ...options, role });
    const reload = reloader(starting);
    process.on('SIGHUP', reload).on('message', (message) => message === RELOAD && reload());
    await stopOn(stopSignal, await starting);
  } finally {
    // The channel to the supervisor would keep this process alive.
    worker.disconnect();
  }
}

/** A reload that is asked for during the start waits for it. A failed start is reported elsewhere. */
function reloader(starting: Promise<Server | Supervisor | undefined>): () => void {
  return () =>
    starting.then(
      (started) => started?.reload(),
      () => {},
    );
}

async function stopOn(stopSignal: Promise<NodeJS.Signals>, server: Server): Promise<void> {
  // Customers and balances have been loaded by now, and those do belong in the old space.
  tuneForProxying();
  const signal = await stopSignal;
  // Somebody who presses Ctrl+C has no load balancer to wait for.
  await server.stop({ signal, drainDelayMs: signal === 'SIGINT' ? 0 : undefined });
  if (standardTracing()) exitDespiteExporters();
}
