import type { Account } from '../core/store.ts';

/** A map by limit id and key, which does not join the two into a new string for each lookup. */
export class AccountMap<Value> {
  size = 0;
  private readonly byId = new Map<string, Map<string, Value>>();

  get({ limit, key }: Account): Value | undefined {
    return this.byId.get(limit.id)?.get(key);
  }

  set({ limit, key }: Account, value: Value): void {
    let byKey = this.byId.get(limit.id);
    if (byKey === undefined) {
      byKey = new Map();
      this.byId.set(limit.id, byKey);
    }
    this.size -= byKey.size;
    this.size += byKey.set(key, value).size;
  }

  delete({ limit, key }: Account): void {
    const byKey = this.byId.get(limit.id);
    if (byKey?.delete(key)) this.size--;
    if (byKey?.size === 0) this.byId.delete(limit.id);
  }

  /** It may be changed while this runs. */
  *values(): Generator<Value, undefined> {
    for (const byKey of this.byId.values()) yield* byKey.values();
  }
}
