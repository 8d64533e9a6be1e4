// The node that took a slot keeps it alive in the store, so only that node can free it. When another
// node settles the decision, it asks the holder through their inboxes, and waits to hear that it is done.

import { randomUUID } from 'node:crypto';
import type { Admission } from '../../admission/admission.ts';
import type { SharedRecords } from '../../core/shared-records.ts';

export const MAX_HOLDS = 100_000;
/** A message is normally announced at once. This finds those that were not. */
const COLLECT_EVERY_MS = 200;
/** A holder that is silent for this long has probably gone, and its slots then lapse by themselves. */
const HOLDER_TIMEOUT_MS = 500;

interface Hold {
  readonly admission: Admission;
  readonly lapse: NodeJS.Timeout;
}

/** The admissions that this node keeps open until they are settled, by the name of their record. */
export class Holds {
  /** This node's name among the holders. */
  readonly inbox = randomUUID();
  private readonly held = new Map<string, Hold>();
  private readonly awaited = new Map<string, () => void>();
  private readonly timer: NodeJS.Timeout | undefined;

  constructor(private readonly shared: SharedRecords | undefined) {
    const collectIfDue = (): unknown => this.held.size + this.awaited.size > 0 && this.collect();
    this.timer = shared && setInterval(collectIfDue, COLLECT_EVERY_MS).unref();
    this.collect();
  }

  get isFull(): boolean {
    return this.held.size >= MAX_HOLDS;
  }

  add(name: string, admission: Admission, timeoutMs: number): void {
    this.held.set(name, { admission, lapse: setTimeout(() => this.end(name), timeoutMs).unref() });
  }

  /** Ends a hold of this node's, if there is one. It never rejects. */
  async end(name: string): Promise<void> {
    const hold = this.held.get(name);
    if (hold === undefined) return;
    this.held.delete(name);
    clearTimeout(hold.lapse);
    const freed = Promise.allSettled(hold.admission.release());
    hold.admission.end();
    await freed;
  }

  /** Ends a hold of any node's. It never rejects. */
  async endAt(holder: string, name: string): Promise<void> {
    const { shared, awaited } = this;
    if (holder === this.inbox || shared === undefined) return this.end(name);
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      awaited.set(name, resolve);
      timer = setTimeout(resolve, HOLDER_TIMEOUT_MS);
      shared.post(holder, `end ${name} ${this.inbox}`).catch(() => resolve());
    });
    clearTimeout(timer);
    awaited.delete(name);
  }

  close(): void {
    clearInterval(this.timer);
    for (const name of this.held.keys()) this.end(name);
  }

  private readonly collect = async (): Promise<void> => {
    // If Redis is away, the messages wait for a later collection.
    const messages = await this.shared?.collect(this.inbox, this.collect).catch(() => []);
    for (const message of messages ?? []) {
      const [verb, name = '', sender = ''] = message.split(' ');
      if (verb === 'ended') this.awaited.get(name)?.();
      if (verb === 'end')
        this.end(name)
          .then(() => this.shared?.post(sender, `ended ${name}`))
          .catch(() => {});
    }
  };
}
