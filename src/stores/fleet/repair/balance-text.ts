// A key's usage as text, for notices and saved balances. Nodes of different versions exchange it, so
// fields are only ever added.

import type { Anchors } from '../../../core/billing-periods.ts';
import { HOUR } from '../../../core/clock.ts';
import { type Limit, type Log, type Usage, withAnchors } from '../../../core/limit.ts';
import type { SavedBalance } from '../../../core/saved-balances.ts';
import type { Account } from '../../../core/store.ts';
import { shortKey } from '../../short-key.ts';
import type { Census } from '../census.ts';
import { cloneOf } from '../decide/last-seen.ts';
import type { CreditKind } from '../operation.ts';

type Numbers = Pick<Limit, 'capacity' | 'refillTokens' | 'refillTime' | 'startsEmpty'>;

interface Written extends Numbers, Pick<Usage, 'used' | 'carry' | 'excess'> {
  anchors?: Anchors | undefined;
  log?: Log | undefined;
  credit?: CreditKind | undefined;
}

export interface ReadBalance {
  /** In its short form. */
  readonly key: string;
  readonly usage: Usage;
  readonly credit: CreditKind | undefined;
}

export const subjectOf = ({ limit, key }: Account): string =>
  JSON.stringify([limit.id, shortKey(key)]);

export function writeBalance(key: string, usage: Usage, credit?: CreditKind): SavedBalance {
  const { limit, at, used, carry, excess, log } = usage;
  const { capacity, refillTokens, refillTime, startsEmpty, anchors } = limit;
  const written: Written = {
    ...{ capacity, refillTokens, refillTime, startsEmpty },
    ...{ used, carry, excess, anchors, log, credit },
  };
  // A node that was away must find the notice of a reset for as long as it could put the usage back.
  const keptAtLeast = Math.max(HOUR, credit ? limit.recoveryTime : 0);
  return {
    subject: subjectOf({ limit, key }),
    text: JSON.stringify(written),
    at,
    keepUntil: Math.max(cloneOf(usage).expiresAt(), at + keptAtLeast),
  };
}

export class BalanceReader {
  private readonly variants = new Map<string, Limit>();

  constructor(private readonly census: Census) {}

  /** Undefined for a limit that this node does not have. */
  read({ subject, text, at }: SavedBalance): ReadBalance | undefined {
    const [id, key] = JSON.parse(subject) as [string, string];
    const own = this.census.limitWith(id);
    if (own === undefined) return undefined;
    const { used, carry, excess, anchors, log, credit, ...numbers } = JSON.parse(text) as Written;
    const variant = this.variantOf(own, numbers);
    const usage = {
      limit: anchors ? withAnchors(variant, anchors) : variant,
      at,
      used,
      carry,
      excess,
      log,
    };
    return { key, usage, credit };
  }

  /** Gives one shared object for each set of numbers, since every stored key refers to its limit. */
  private variantOf(own: Limit, numbers: Numbers): Limit {
    const { capacity, refillTokens, refillTime, startsEmpty } = numbers;
    const signature = `${own.id} ${capacity} ${refillTokens} ${refillTime} ${startsEmpty}`;
    const variant = this.variants.get(signature) ?? {
      ...own,
      ...{ capacity, refillTokens, refillTime, startsEmpty },
    };
    this.variants.set(signature, variant);
    return variant;
  }
}
