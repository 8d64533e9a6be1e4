// How concurrency slots are stored in Redis: counted in short windows so that they lapse, and with
// a tally of how many each node's session has taken.

import { randomBytes } from 'node:crypto';
import { SECOND } from '../../../core/clock.ts';
import { hasSlots, type Limit } from '../../../core/limit.ts';
import { MAX_COUNT } from '../../../core/rate.ts';
import type { Charge } from '../../../core/store.ts';
import { epochWindows } from '../../../core/windows.ts';

/** A slot lapses at the end of the window after its own. Part of the stored format. */
export const SLOT_WINDOW = 5 * SECOND;

export const slotWindowAt = epochWindows(SLOT_WINDOW);

const lapsingLimits = new WeakMap<Limit, Limit>();

/** The charge as Redis must see it: with slots that outlive a dead node by two windows at most. */
export function lapsing(charge: Charge): Charge {
  if (!hasSlots(charge.limit)) return charge;
  const limit = lapsingLimits.get(charge.limit) ?? {
    ...charge.limit,
    period: SLOT_WINDOW,
    windowAt: slotWindowAt,
  };
  lapsingLimits.set(charge.limit, limit);
  return { limit, key: charge.key, cost: charge.cost };
}

/**
 * A stretch of time in which a node has had every answer about its slots. Beside each key, Redis
 * keeps a tally of the session's slots, so that they can be freed even if an answer is lost.
 */
export class Session {
  private readonly id = randomBytes(6).toString('base64url');
  private readonly tallies = new Map<string, Limit>();

  /** A tally is a shadow limit with room for everything, and so is charged in the same atomic step. */
  tallyOf({ limit, key, cost }: Charge): Charge {
    const tally = this.tallies.get(limit.id) ?? {
      ...limit,
      ...{ id: `${limit.id}~${this.id}`, name: `${limit.name}~${this.id}`, shadow: true },
      ...{ count: MAX_COUNT, capacity: MAX_COUNT, refillTokens: 1, refillTime: 1 },
    };
    this.tallies.set(limit.id, tally);
    return { limit: tally, key, cost };
  }
}
