import type { Register, Shelf } from '../../core/register.ts';
import type { Store } from '../../core/store.ts';
import { type Disk, RegisterFile } from './register-file.ts';
import type { SaveListener } from './saver.ts';

interface Opened {
  readonly register: Register;
  readonly file: RegisterFile | undefined;
}

/** Gives a store's registers, each with its copy on disk if there is a disk. */
export class RegisterShelf implements Shelf {
  private readonly opened = new Map<string, Promise<Opened>>();

  constructor(
    private readonly store: Store,
    private readonly disk: Disk | undefined,
    private readonly listener: SaveListener,
  ) {}

  async open(name: string): Promise<Register> {
    const opening = this.opened.get(name) ?? this.attach(name);
    this.opened.set(name, opening);
    return (await opening).register;
  }

  async headOf(name: string): Promise<string> {
    return (await this.store.register?.(name).hub?.head()) ?? '';
  }

  async close(name: string): Promise<void> {
    const { file } = (await this.opened.get(name)) ?? {};
    if (file === undefined) return;
    await file.close();
    this.opened.delete(name);
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.opened.keys()].map((name) => this.close(name)));
  }

  private async attach(name: string): Promise<Opened> {
    const register = this.store.register?.(name) as Register;
    const restoring = this.disk && RegisterFile.attach(register, name, this.disk, this.listener);
    // The disk may have what the hub has lost.
    if (restoring) register.hub?.compareAfter(restoring);
    return { register, file: await restoring };
  }
}
