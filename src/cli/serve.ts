import cluster from 'node:cluster';
import { Command, Option } from 'commander';
import { ForwardAuth } from '../fronts/forward-auth/forward-auth.ts';
import { Gateway } from '../fronts/gateway/gateway.ts';
import { HttpServer } from '../http/server.ts';
import { FrontLog } from '../observe/front-log.ts';
import { createLogger, LOG_LEVELS, type Logger } from '../observe/log.ts';
import { loadPolicy, type Overrides, policyFromFlags } from '../policy/file/load.ts';
import { parseEndpoint } from '../policy/file/network-schema.ts';
import { SetupError } from '../policy/file/problems.ts';
import { stampOf } from '../policy/file/watch.ts';
import type { Policy } from '../policy/policy.ts';
import type { Observation, OpenPort } from './admin.ts';
import { type PolicySource, reloadOnChange } from './reload.ts';
import { nextStopSignal } from './signals.ts';
import { openStore } from './store.ts';
import { serveAsWorker, superviseWorkers, supervisorHasAdminPort } from './workers.ts';

interface Flags extends Overrides {
  logLevel: (typeof LOG_LEVELS)[number];
  admin?: string;
}

const LIMIT_FLAGS = ['rate', 'burst', 'algorithm', 'by', 'sync'];

export const serve = new Command('serve')
  .description('run the gateway, from a policy file or from --upstream and --rate')
  .argument('[policy]', 'a YAML policy file, which is reloaded when it changes')
  .option('--upstream <url>', 'the server to protect')
  .option(
    '--listen <address>',
    'host:port, or a port for every interface (default: 127.0.0.1:8080)',
  )
  .option('--trusted-proxies <list>', 'whose X-Forwarded-For counts: ranges, or a number of hops')
  .option('--store <url>', 'the Redis that a fleet shares (default: memory)')
  .option('--workers <count>', 'how many processes to run, with --store (default: 1)')
  .option('--admin <address>', 'where to serve metrics, the admin API and the dashboard')
  .option('--rate <rate>', 'the limit, such as 100/min')
  .option('--burst <tokens>', "how many requests may come at once (default: the rate's count)")
  .option('--algorithm <name>', 'the algorithm (default: token-bucket)')
  .option('--by <key>', 'what has a bucket of its own (default: ip)')
  .option('--sync <mode>', 'with --store: exact, leased or periodic (default: exact)')
  .addOption(new Option('--log-level <level>', 'what to log').choices(LOG_LEVELS).default('info'))
  .action(async (file: string | undefined, { logLevel, admin, ...flags }: Flags) => {
    const entries = Object.entries(flags);
    const limit = Object.fromEntries(entries.filter(([flag]) => LIMIT_FLAGS.includes(flag)));
    const settings = Object.fromEntries(entries.filter(([flag]) => !LIMIT_FLAGS.includes(flag)));
    const log = createLogger(logLevel);
    if (file === undefined) {
      if (flags.upstream === undefined || flags.rate === undefined) {
        throw new SetupError(['serve needs a policy file, or both --upstream and --rate']);
      }
      const policy = policyFromFlags({ ...settings, limits: { client: limit } });
      return run(withAdminAt(admin, policy), undefined, log);
    }
    const [stray] = Object.keys(limit);
    if (stray) throw new SetupError([`--${stray} cannot go with a policy file: set it in ${file}`]);
    const load = async (): Promise<Policy> => withAdminAt(admin, await loadPolicy(file, settings));
    const source = { file, stamp: await stampOf(file), load };
    return run(await source.load(), source, log);
  });

/** The flag moves the port, and leaves a file's token in force. */
function withAdminAt(address: string | undefined, policy: Policy): Policy {
  if (address === undefined) return policy;
  try {
    return { ...policy, admin: { listen: parseEndpoint(address), token: policy.admin?.token } };
  } catch (error) {
    throw new SetupError([`--admin: ${(error as Error).message}`]);
  }
}

// Only a policy with an admin port pays for loading prom-client.
const loadAdmin = (): Promise<typeof import('./admin.ts')> => import('./admin.ts');

async function run(policy: Policy, source: PolicySource | undefined, log: Logger): Promise<void> {
  if (policy.workers > 1 && cluster.isPrimary) {
    const admin = policy.admin && (await (await loadAdmin()).openForWorkers(policy.admin, log));
    return superviseWorkers(policy.workers, log, admin);
  }
  if (cluster.isWorker && policy.store === undefined) {
    throw new SetupError([
      'a worker cannot start without store: restore it, or restart the gateway',
    ]);
  }
  const store = await openStore(policy, log);
  const frontLog = new FrontLog(log);
  let observation: Observation | undefined;
  try {
    if (cluster.isWorker ? supervisorHasAdminPort() : policy.admin) {
      observation = await (await loadAdmin()).observe(policy, store, frontLog, log);
    }
    await runFront(policy, source, observation ?? { store, listener: frontLog }, log);
  } finally {
    observation?.close();
    await store.close();
    frontLog.close();
  }
  if (cluster.isPrimary) log.info('stopped');
}

async function runFront(
  policy: Policy,
  source: PolicySource | undefined,
  {
    store,
    listener,
    port,
    usePolicy,
    reloaded,
  }: Pick<Observation, 'store' | 'listener'> & Partial<Observation>,
  log: Logger,
): Promise<void> {
  const front = new (policy.forwardAuth ? ForwardAuth : Gateway)(policy, store, listener);
  try {
    const server = new HttpServer(policy.tls, front.handle.bind(front), listener);
    const url = await server.listen(policy.listen);
    let { drainTimeoutMs } = policy;
    const apply = (next: Policy): void => {
      if (!next.forwardAuth !== !policy.forwardAuth) {
        throw new SetupError(['a change between upstream and forwardAuth needs a restart']);
      }
      if (next.tls) server.useCertificate(next.tls);
      front.usePolicy(next);
      usePolicy?.(next);
      drainTimeoutMs = next.drainTimeoutMs;
    };
    const stopWatching = source && reloadOnChange(source, policy, apply, log, reloaded);
    await (cluster.isWorker ? serveAsWorker(url) : serveAlone(url, port, log));
    stopWatching?.();
    await server.drain(drainTimeoutMs);
  } finally {
    front.close();
  }
}

async function serveAlone(url: string, admin: OpenPort | undefined, log: Logger): Promise<void> {
  const stopSignal = nextStopSignal();
  admin?.setServing(true);
  log.info({ url, admin: admin?.url }, 'listening');
  log.info({ signal: await stopSignal }, 'draining');
  admin?.setServing(false);
}
