import { Command, Option } from 'commander';
import { fairQueue } from '../algorithms/fair-queue.ts';
import { ALGORITHM_NAMES, algorithmIfNamed } from '../algorithms/index.ts';
import type { Config } from '../config/config.ts';
import { isMapValue } from '../config/fields.ts';
import { loadPolicy, type Overrides, policyFromFlags } from '../config/load.ts';
import { parseEndpoint } from '../config/network-schema.ts';
import { parseRate } from '../core/rate.ts';
import { SetupError } from '../core/setup-error.ts';
import { stateOverride } from './state-flags.ts';

interface Flags extends Overrides {
  logLevel: (typeof LOG_LEVELS)[number];
  admin?: string;
  state?: string;
}

const LOG_LEVELS = ['info', 'warn', 'error', 'silent'] as const;
const LIMIT_FLAGS = ['rate', 'burst', 'algorithm', 'max', 'by', 'sync'];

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
  .option('--database <url>', "the PostgreSQL that keeps a fleet's customers and usage, or none")
  .option(
    '--state <folder>',
    'where usage outlives a restart, or none (default: beside the policy)',
  )
  .option('--workers <count>', 'how many processes to run, with --store (default: 1)')
  .option('--admin <address>', 'where to serve metrics, the admin API and the dashboard')
  .option('--rate <rate>', 'the limit, such as 100/min')
  .option('--burst <tokens>', "how many requests may come at once (default: the rate's count)")
  .option('--algorithm <name>', `one of ${ALGORITHM_NAMES.join(', ')} (default: the first)`)
  .option(
    '--max <count>',
    "the most requests at once, in place of --rate (a fair queue's default: auto)",
  )
  .option('--by <key>', 'what has a bucket of its own (default: ip)')
  .option('--sync <mode>', 'with --store: exact, leased or periodic (default: exact)')
  .addOption(new Option('--log-level <level>', 'what to log').choices(LOG_LEVELS).default('info'))
  .action(async (file: string | undefined, { logLevel, admin, state, ...flags }: Flags) => {
    const entries = Object.entries({ ...flags, ...stateOverride(state) });
    const limit = Object.fromEntries(entries.filter(([flag]) => LIMIT_FLAGS.includes(flag)));
    const settings = Object.fromEntries(entries.filter(([flag]) => !LIMIT_FLAGS.includes(flag)));
    // The other commands need none of the proxy.
    const { runServe } = await import('./run-serve.ts');
    if (file === undefined) {
      if (flags.upstream === undefined || (flags.rate ?? flags.algorithm) === undefined) {
        throw new SetupError([
          'serve needs a policy file, or --upstream with --rate or --algorithm fair-queue',
        ]);
      }
      if (isInMoney(flags.rate)) {
        throw new SetupError(['--rate: is in money, which needs prices: use a policy file']);
      }
      const name = algorithmIfNamed(flags.algorithm) === fairQueue ? 'backend' : 'client';
      const policy = policyFromFlags(
        withAdminAt(admin, { ...settings, limits: { [name]: limit } }),
      );
      return runServe(undefined, async () => policy, logLevel);
    }
    const [stray] = Object.keys(limit);
    if (stray) throw new SetupError([`--${stray} cannot go with a policy file: set it in ${file}`]);
    const load = (): Promise<Config> =>
      loadPolicy(file, settings, (written) => withAdminAt(admin, written));
    return runServe(file, load, logLevel);
  });

function isInMoney(rate: unknown): boolean {
  try {
    return parseRate(String(rate)).currency !== undefined;
  } catch {
    // A faulty rate is reported with the other flags.
    return false;
  }
}

/** The flag moves the port, and leaves a file's token in force. */
function withAdminAt(listen: string | undefined, settings: Overrides): Overrides {
  if (listen === undefined) return settings;
  try {
    parseEndpoint(listen);
  } catch (error) {
    throw new SetupError([`--admin: ${(error as Error).message}`]);
  }
  return { ...settings, admin: { ...(isMapValue(settings.admin) && settings.admin), listen } };
}
