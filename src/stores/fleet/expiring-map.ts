// A map whose values are kept for at least `life`, and then dropped in bulk. It holds two
// generations, and `age` throws the older one away, so no value needs a timer.

import type { Account } from '../../core/store.ts';
import { AccountMap } from '../account-map.ts';

export class ExpiringMap<Value> {
  private current = new AccountMap<Value>();
  private earlier = new AccountMap<Value>();
  private startedAt = 0;

  constructor(private readonly life: number) {}

  get size(): number {
    return this.current.size + this.earlier.size;
  }

  get(account: Account): Value | undefined {
    return this.current.get(account) ?? this.earlier.get(account);
  }

  set(account: Account, value: Value): void {
    this.current.set(account, value);
  }

  delete(account: Account): void {
    this.current.delete(account);
    this.earlier.delete(account);
  }

  age(now: number): void {
    if (Math.abs(now - this.startedAt) < this.life) return;
    [this.earlier, this.current] = [this.current, new AccountMap()];
    this.startedAt = now;
  }
}
