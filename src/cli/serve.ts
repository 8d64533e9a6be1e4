import cluster from 'node:cluster';
import { Command, Option } from 'commander';
import { ForwardAuth } from '../fronts/forward-auth/forward-auth.ts';
import { Gateway } from '../fronts/gateway/gateway.ts';
import { HttpServer } from '../http/server.ts';
import { FrontLog } from '../observe/front-log.ts';
import { createLogger, LOG_LEVELS, type Logger } from '../observe/log.ts';
import { loadPolicy, type Overrides, policyFromFlags } from '../policy/file/load.ts';
import { SetupError } from '../policy/file/problems.ts';
import { stampOf } from '../policy/file/watch.ts';
import type { Policy } from '../policy/policy.ts';
import { type PolicySource, reloadOnChange } from './reload.ts';
import { nextStopSignal } from './signals.ts';
import { openStore } from './store.ts';
import { serveAsWorker, superviseWorkers } from './workers.ts';

interface Flags extends Overrides {
  logLevel: (typeof LOG_LEVELS)[number];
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
  .option('--rate <rate>', 'the limit, such as 100/min')
  .option('--burst <tokens>', "how many requests may come at once (default: the rate's count)")
  .option('--algorithm <name>', 'the algorithm (default: token-bucket)')
  .option('--by <key>', 'what has a bucket of its own (default: ip)')
  .option('--sync <mode>', 'with --store: exact, leased or periodic (default: exact)')
  .addOption(new Option('--log-level <level>', 'what to log').choices(LOG_LEVELS).default('info'))
  .action(async (file: string | undefined, { logLevel, ...flags }: Flags) => {
    const entries = Object.entries(flags);
    const limit = Object.fromEntries(entries.filter(([flag]) => LIMIT_FLAGS.includes(flag)));
    const settings = Object.fromEntries(entries.filter(([flag]) => !LIMIT_FLAGS.includes(flag)));
    const log = createLogger(logLevel);
    if (file === undefined) {
      if (flags.upstream === undefined || flags.rate === undefined) {
        throw new SetupError(['serve needs a policy file, or both --upstream and --rate']);
      }
      return run(policyFromFlags({ ...settings, limits: { client: limit } }), undefined, log);
    }
    const [stray] = Object.keys(limit);
    if (stray) throw new SetupError([`--${stray} cannot go with a policy file: set it in ${file}`]);
    const source = { file, stamp: await stampOf(file), load: () => loadPolicy(file, settings) };
    return run(await source.load(), source, log);
  });

async function run(policy: Policy, source: PolicySource | undefined, log: Logger): Promise<void> {
  if (policy.workers > 1 && cluster.isPrimary) return superviseWorkers(policy.workers, log);
  if (cluster.isWorker && policy.store === undefined) {
    throw new SetupError([
      'a worker cannot start without store: restore it, or restart the gateway',
    ]);
  }
  const store = await openStore(policy, log);
  const listener = new FrontLog(log);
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
      drainTimeoutMs = next.drainTimeoutMs;
    };
    const stopWatching = source && reloadOnChange(source, policy, apply, log);
    await (cluster.isWorker ? serveAsWorker(url) : serveAlone(url, log));
    stopWatching?.();
    await server.drain(drainTimeoutMs);
  } finally {
    front.close();
    await store.close();
    listener.close();
  }
  if (cluster.isPrimary) log.info('stopped');
}

async function serveAlone(url: string, log: Logger): Promise<void> {
  const stopSignal = nextStopSignal();
  log.info({ url }, 'listening');
  log.info({ signal: await stopSignal }, 'draining');
}
