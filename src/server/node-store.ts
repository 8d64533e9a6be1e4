import type { Config } from '../config/config.ts';
import type { Limit } from '../core/limit.ts';
import { FOLLOWED_MAPS } from '../core/replicated-map.ts';
import { SetupError } from '../core/setup-error.ts';
import type { Store } from '../core/store.ts';
import { declareLimits, isMonitored, replicatedMapOf } from '../core/store-roles.ts';
import type { Logger } from '../observe/log.ts';
import { limitsOf } from '../policy/rule.ts';
import { CopyFolder } from '../stores/disk/copy-folder.ts';
import { DiskStore } from '../stores/disk/disk-store.ts';
import { FleetSizes } from '../stores/disk/fleet-sizes.ts';
import { type Disk, MapFile } from '../stores/disk/map-file.ts';
import type { SaveListener } from '../stores/disk/saver.ts';
import { StateError } from '../stores/disk/state-error.ts';
import { fleetIdOf, openStore } from './store.ts';

/** The store of a process that serves traffic, with its state folder. */
export interface NodeStore {
  readonly store: Store;
  /** Where it keeps records, or copies of them. Undefined under `state: none`. */
  readonly disk: Disk | undefined;
  readonly folder: string | undefined;
  /** Identifies its Redis, if it has one. Copies on disk are named after it, so that no other fleet uses them. */
  readonly fleetId: string | undefined;
  readonly saveListener: SaveListener;
  /** Tells the store of a limit that no policy file has, such as one customer's own numbers. */
  declare(limit: Limit): void;
  /** Readies the store for a policy's limits and calls `apply`. If either fails, the old ones stay. */
  changeLimits(policy: Config, apply: () => void): Promise<void>;
  close(): Promise<void>;
}

/** Takes back a declaration of limits, once their policy is no longer in use. */
type Withdraw = (() => void) | undefined;

const declare = (store: Store, { rules }: Config): Withdraw =>
  declareLimits(store, limitsOf(rules));

export async function openNodeStore(
  policy: Config,
  folder: string | undefined,
  log: Logger,
): Promise<NodeStore> {
  const disk = folder && !policy.store ? diskStore(folder, policy, log) : undefined;
  const sizes = folder && policy.store ? await fleetSizes(folder, log) : undefined;
  const onCopyFault = ({ message }: Error): void =>
    log.warn({ state: folder, cause: message }, 'cannot keep a copy on disk');
  const copies = folder && policy.store ? new CopyFolder(folder, onCopyFault) : undefined;
  let withdraw: Withdraw;
  const store =
    disk ??
    (await openStore(policy, log, undefined, {
      rememberedNodes: sizes?.remembered,
      onNodes: sizes && ((nodes) => sizes.keep(nodes)),
      findsGaps: true,
      onMade(redis) {
        withdraw = declare(redis, policy);
      },
    }));

  async function changeLimits(next: Config, apply?: () => void): Promise<void> {
    let unwanted = declare(store, next);
    try {
      await disk?.ready().catch(asSetupError);
      if (next.admin && namesCallers(next)) await disk?.made().catch(asSetupError);
      apply?.();
      // The new policy is running, so it is the old one's limits that are withdrawn.
      [withdraw, unwanted] = [unwanted, withdraw];
    } finally {
      unwanted?.();
    }
  }

  const records = disk ?? copies;
  const fleetId = policy.store && fleetIdOf(policy.store);
  const files: MapFile[] = [];
  const saveListener: SaveListener = {
    tryFailed: () => isMonitored(store) && store.events.saveFailed(),
    failed: copies
      ? onCopyFault
      : ({ message }) =>
          log.error(
            { state: folder, cause: message },
            'cannot save customers, bans or their usage',
          ),
    recovered: () => log.info({ state: folder }, 'saving to disk again'),
  };

  async function close(): Promise<void> {
    const fault = await Promise.all(files.map((file) => file.close())).then(
      () => undefined,
      (error: Error) => error,
    );
    await (disk ? disk.close().catch(asSetupError) : store.close());
    await Promise.all([sizes?.close(), copies?.close()]);
    if (fault && disk) throw new SetupError([`state: ${fault.message}`]);
  }

  try {
    if (!policy.store) await changeLimits(policy);
    for (const name of FOLLOWED_MAPS) {
      const map = replicatedMapOf(store, name);
      if (records) {
        const restoring = MapFile.attach(
          map,
          fleetId ? `${name}.${fleetId}` : name,
          records,
          saveListener,
        );
        // The disk may have what Redis has lost.
        map.remote?.compareAfter?.(restoring);
        files.push(await restoring.catch(asSetupError));
      }
      // If Redis is away, the copy serves until it is back.
      await map.remote?.catchUp().catch(() => {});
    }
  } catch (error) {
    // Why it could not open matters more than any trouble in closing it.
    await close().catch(() => {});
    throw error;
  }
  return {
    store,
    disk: records,
    folder,
    fleetId,
    saveListener,
    changeLimits,
    declare(limit) {
      declareLimits(store, [limit], true);
      disk?.ready().catch(onCopyFault);
    },
    close,
  };
}

/** Whether there will be usage history to keep. */
const namesCallers = ({ directory, tokens }: Config): boolean =>
  directory.hasKeys || tokens?.tenantClaim !== undefined;

function diskStore(folder: string, { maxKeys }: Config, log: Logger): DiskStore {
  return new DiskStore(folder, maxKeys, {
    opened({ keys, clockBehindMs }) {
      log.info({ state: folder, keys }, 'keeping usage on disk');
      if (clockBehindMs > 0)
        log.warn(
          { clockBehindMs },
          'the clock is behind the last save, and what was spent stays spent',
        );
    },
    failed: ({ message }) =>
      log.error({ state: folder, cause: message }, 'cannot save usage, but limiting goes on'),
    recovered: () => log.info({ state: folder }, 'saving usage again'),
  });
}

function fleetSizes(folder: string, log: Logger): Promise<FleetSizes> {
  return FleetSizes.read(folder, ({ message }) =>
    log.warn({ state: folder, cause: message }, "cannot remember the fleet's size"),
  );
}

export function asSetupError(error: unknown): never {
  throw error instanceof StateError ? new SetupError([`state: ${error.message}`]) : error;
}
