import type { Limit } from '../../core/limit.ts';
import type { Account, Charge } from '../../core/store.ts';
import { AccountMap } from '../account-map.ts';
import { type Operation, Verb } from './operation.ts';

// Small enough that Redis works on one batch while this process fills the next.
const MAX_KEYS = 64;
const MAX_OPERATIONS = 128;
// A log may be long, so its keys and refunds count for more.
const LOG_KEY_WEIGHT = 4;
const LOG_REFUND_WEIGHT = 16;

/** The operations of one script call, with each key listed once. */
export class Batch {
  readonly operations: Operation[] = [];
  readonly accounts: Account[] = [];
  /** For each charge of each operation in turn, its place in `accounts`. */
  readonly places: number[] = [];
  /** The places of the keys that are being reset. */
  resets: Set<number> | undefined = undefined;
  private readonly placeOf = new AccountMap<number>();
  private weight = 0;

  get isFull(): boolean {
    return this.weight >= MAX_KEYS || this.operations.length >= MAX_OPERATIONS;
  }

  /** Within a call, a key has one set of numbers, and a key that is reset has no other use. */
  accepts({ verb, charges }: Operation): boolean {
    for (const charge of charges) {
      const place = this.placeOf.get(charge);
      if (place === undefined) continue;
      const reset = verb === Verb.reset || this.resets?.has(place);
      if (reset || this.accounts[place]?.limit !== charge.limit) return false;
    }
    return true;
  }

  add(operation: Operation): void {
    this.operations.push(operation);
    for (const charge of operation.charges) {
      const place = this.placeOf.get(charge) ?? this.addAccount(charge);
      this.places.push(place);
      if (charge.cost < 0 && isLog(charge.limit)) this.weight += LOG_REFUND_WEIGHT;
      if (operation.verb === Verb.reset) {
        this.resets ??= new Set();
        this.resets.add(place);
      }
    }
  }

  private addAccount(charge: Charge): number {
    this.placeOf.set(charge, this.accounts.length);
    this.weight += isLog(charge.limit) ? LOG_KEY_WEIGHT : 1;
    return this.accounts.push(charge) - 1;
  }
}

export const isLog = (limit: Limit): boolean => limit.algorithm === 'sliding-log';
