import { MILLISECOND } from '../core/clock.ts';
import type { Account, Store } from '../core/store.ts';

/** Gives back up to `tokens` of what was used. */
export async function topUp(store: Store, account: Account, tokens: number): Promise<void> {
  const { key } = account;
  // A refund into this node's lease would help no other node.
  const limit =
    account.limit.sync === 'leased' ? { ...account.limit, sync: 'exact' as const } : account.limit;
  const { beforeFading } = limit.algorithm;
  const before = beforeFading && (await store.inspect(account));
  await store.adjust([{ limit, key, cost: -tokens }]);
  if (!before) return;

  // That reached only this window's count. Once it is empty, the rest comes off the fading one.
  const { remaining, resetMs, at } = await store.inspect(account);
  const { start, end } = limit.windowAt(at);
  const rest = tokens - (remaining - before.remaining);
  if (rest <= 0 || resetMs === 0 || (resetMs - 1) * MILLISECOND > end - at) return;
  await store.adjust([{ limit, key, cost: -beforeFading(limit, rest, end - at) }], start - 1);
}
