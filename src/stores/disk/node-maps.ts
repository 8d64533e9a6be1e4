import type { MapFactory, ReplicatedMap } from '../../core/replicated-map.ts';
import type { Store } from '../../core/store.ts';
import { isMonitored, replicatedMapOf } from '../../core/store-roles.ts';
import { type Disk, MapFile } from './map-file.ts';
import type { SaveListener } from './saver.ts';

interface Opened {
  readonly map: ReplicatedMap;
  readonly file: MapFile | undefined;
}

/** Gives a store's maps, each with its copy on disk if there is a disk. */
export class NodeMaps implements MapFactory {
  private readonly opened = new Map<string, Promise<Opened>>();

  constructor(
    private readonly store: Store,
    private readonly disk: Disk | undefined,
    private readonly listener: SaveListener,
  ) {}

  async open(name: string): Promise<ReplicatedMap> {
    const opening = this.opened.get(name) ?? this.attach(name);
    this.opened.set(name, opening);
    return (await opening).map;
  }

  async headOf(name: string): Promise<string> {
    return (await replicatedMapOf(this.store, name).remote?.head()) ?? '';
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
    const map = replicatedMapOf(this.store, name);
    const { store } = this;
    const listener = {
      ...this.listener,
      tryFailed: () => isMonitored(store) && store.events.saveFailed(),
    };
    const restoring = this.disk && MapFile.attach(map, name, this.disk, listener);
    // The disk may have what the remote has lost.
    if (restoring) map.remote?.compareAfter(restoring);
    return { map, file: await restoring };
  }
}
