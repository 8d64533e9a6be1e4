import { hash } from 'node:crypto';
import type { Copy, Entry, Register, RegisterName } from '../../core/register.ts';
import { pace } from './pace.ts';
import { type Records, seal } from './records.ts';
import type { SaveListener } from './saver.ts';

const INTERVAL_MS = 200;
const RETRY_MS = 5000;
const ENTRIES_PER_COMMIT = 500;
// LMDB takes keys of up to 1,978 bytes.
const LONGEST_ID = 400;

type Stored = [id: string, version: number, keepUntil: number, text: string];

/** Keeps a register in the database, with one record for each entry. */
export class RegisterFile implements Copy {
  /** Undefined for one to remove. */
  private readonly unsaved = new Map<string, Entry | undefined>();
  private turn: Promise<unknown> = Promise.resolve();
  private timer: NodeJS.Timeout | undefined = undefined;
  private isFailing = false;

  private constructor(
    private readonly records: Records,
    private readonly name: RegisterName,
    private readonly listener: SaveListener,
  ) {}

  /** Gives the register what was saved, and saves its changes from then on. */
  static async attach(
    register: Register,
    name: RegisterName,
    records: Records,
    listener: SaveListener,
  ): Promise<RegisterFile> {
    const file = new RegisterFile(records, name, listener);
    for (const entry of register.entries.values()) file.note(entry);
    register.copy = file;
    const pause = pace();
    for (const [id, version, keepUntil, text] of records.under<Stored>(`${name}/`)) {
      register.merge({ id, version, keepUntil, text }, true);
      await pause();
    }
    return file;
  }

  note(entry: Entry): void {
    this.unsaved.set(entry.id, entry);
    this.saveIn(INTERVAL_MS);
  }

  forget(id: string): void {
    this.unsaved.set(id, undefined);
    this.saveIn(INTERVAL_MS);
  }

  save(entries: readonly Entry[] = []): Promise<void> {
    const done = this.turn.then(() => this.write(entries));
    this.turn = done.catch(() => {});
    return done;
  }

  async close(): Promise<void> {
    await this.save().finally(() => clearTimeout(this.timer));
  }

  private saveIn(ms: number): void {
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      this.save().catch(() => {});
    }, ms).unref();
  }

  private async write(entries: readonly Entry[]): Promise<void> {
    try {
      while (this.unsaved.size > 0) await this.writeSome();
      if (entries.length > 0) await this.records.commit(entries.map((entry) => this.sealed(entry)));
    } catch (error) {
      if (!this.isFailing) this.listener.failed(error as Error);
      this.isFailing = true;
      this.saveIn(RETRY_MS);
      throw error;
    }
    if (this.isFailing) this.listener.recovered();
    this.isFailing = false;
  }

  private async writeSome(): Promise<void> {
    const some: [string, Entry | undefined][] = [];
    for (const change of this.unsaved) if (some.push(change) === ENTRIES_PER_COMMIT) break;
    await this.records.commit(
      some.flatMap(([, entry]) => (entry ? [this.sealed(entry)] : [])),
      some.flatMap(([id, entry]) => (entry ? [] : [this.keyOf(id)])),
    );
    for (const [id, entry] of some) if (this.unsaved.get(id) === entry) this.unsaved.delete(id);
  }

  private sealed({ id, version, keepUntil, text }: Entry): ReturnType<typeof seal> {
    return seal(this.keyOf(id), [id, version, keepUntil, text] satisfies Stored);
  }

  private keyOf(id: string): string {
    return `${this.name}/${id.length > LONGEST_ID ? hash('sha256', id) : id}`;
  }
}
