// Where batches wait on a node's disk until the database has them.

import { type KeyValues, under } from '../../stores/disk/key-values.ts';
import type { Disk } from '../../stores/disk/map-file.ts';
import type { Batch } from '../database/database.ts';

/** How many are sent in one transaction. */
const BATCHES_AT_ONCE = 8;

export interface Spooled extends Batch {
  readonly writer: string;
}

type Send = (writer: string, batches: readonly Batch[]) => Promise<void>;

export class Spool {
  /** `owners` names the database that batches are for. The first is the one that new ones get. */
  constructor(
    private readonly disk: Disk,
    private readonly owners: () => readonly string[],
  ) {}

  async put(batches: readonly Spooled[]): Promise<void> {
    const [owner = ''] = this.owners();
    await (await this.disk.made()).put(batches.map((batch) => [keyOf(owner, batch), batch]));
  }

  /** Gives `send` the oldest batches of one writer, and then removes them. Tells whether there were any. */
  async sendSome(send: Send): Promise<boolean> {
    return this.sendSomeOf(await this.disk.existing(), send);
  }

  /** A process that stopped during an outage leaves its batches in a copy that no other may take over. */
  async sendAbandoned(send: Send): Promise<void> {
    await this.disk.visitAbandoned?.(async (records) => {
      while (await this.sendSomeOf(records, send));
    });
  }

  private async sendSomeOf(records: KeyValues | undefined, send: Send): Promise<boolean> {
    // Batches from before the database was first reached are the older ones.
    for (const owner of this.owners().toReversed()) {
      const found = records?.range<Spooled>(...under(`spool.${owner}/`), BATCHES_AT_ONCE) ?? [];
      const writer = found[0]?.value.writer;
      if (writer === undefined) continue;
      const some = found.filter(({ value }) => value.writer === writer);
      await send(
        writer,
        some.map(({ value }) => value),
      );
      await records?.put(
        [],
        some.map(({ key }) => key),
      );
      return true;
    }
    return false;
  }
}

const keyOf = (owner: string, { writer, number }: Spooled): string =>
  `spool.${owner}/${writer}/${`${number}`.padStart(12, '0')}`;
