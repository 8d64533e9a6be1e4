import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { OneAtATime } from '../../core/one-at-a-time.ts';
import { makePrivateFolder, replacePrivateFile } from './privacy.ts';
import { damaged, tooNew } from './state-error.ts';

const FILE = 'fleet.json';
const FORMAT = 1;

/** How many nodes have each limit, by its name. */
type NodeCounts = Record<string, number>;

/**
 * Remembers the fleet's size for a start while Redis is away. It is a small file that is replaced
 * whole, so nodes can share it without a lock, and no fault in it can crash one.
 */
export class FleetSizes {
  private readonly writes = new OneAtATime();
  private isFailing = false;

  private constructor(
    private readonly folder: string,
    private readonly onFault: (error: Error) => void,
    readonly remembered: NodeCounts,
  ) {}

  /** It never throws. `onFault` hears of the first in each run of faults. */
  static async read(folder: string, onFault: (error: Error) => void): Promise<FleetSizes> {
    const counts = await readCounts(folder).catch((error: Error) => void onFault(error));
    const sizes = new FleetSizes(folder, onFault, counts ?? {});
    sizes.isFailing = counts === undefined;
    return sizes;
  }

  keep(counts: NodeCounts): void {
    const latest = { ...counts };
    this.writes.run(async () => {
      try {
        await this.merge(latest);
        this.isFailing = false;
      } catch (error) {
        if (!this.isFailing) this.onFault(error as Error);
        this.isFailing = true;
      }
    });
  }

  close(): Promise<void> {
    return this.writes.run(() => {});
  }

  private async merge(counts: NodeCounts): Promise<void> {
    const { folder } = this;
    // Other nodes may have added limits of their own.
    const stored = await readCounts(folder);
    const entries = Object.entries({ ...stored, ...counts }).filter(([, count]) => count > 1);
    const nodes = Object.fromEntries(entries);
    if (isDeepStrictEqual(nodes, stored)) return;
    await makePrivateFolder(folder);
    const text = `${JSON.stringify({ format: FORMAT, nodes })}\n`;
    await replacePrivateFile(join(folder, FILE), text, true);
  }
}

async function readCounts(folder: string): Promise<NodeCounts> {
  let stored: { format?: unknown; nodes?: NodeCounts } | null = null;
  try {
    stored = JSON.parse(await readFile(join(folder, FILE), 'utf8'));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return {};
    if (!(error instanceof SyntaxError)) throw error;
  }
  const { format, nodes } = stored ?? {};
  if (typeof format === 'number' && format > FORMAT) throw tooNew(folder, format);
  if (format === FORMAT && nodes && Object.values(nodes).every(Number.isSafeInteger)) return nodes;
  throw damaged(folder, `${FILE} cannot be read`);
}
