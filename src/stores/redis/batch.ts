// The operations of one script call, with each of their keys listed once.

import type { Limit } from '../../core/limit.ts';
import type { Charge } from '../../core/store.ts';
import { AccountMap } from '../account-map.ts';
import { type Operation, Verb } from '../fleet/operation.ts';

// Small enough that Redis works on one batch while this process fills the next.
const MAX_KEYS = 64;
const MAX_OPERATIONS = 128;
// A log may be long, so its keys and refunds count for more.
const LOG_KEY_WEIGHT = 4;
const LOG_REFUND_WEIGHT = 16;

const NEW = -1;

export class Batch {
  readonly operations: Operation[] = [];
  /** The first charge to each key. */
  readonly accounts: Charge[] = [];
  /** Whether every operation consumes the same cost from one and the same limit. */
  isUniform = true;
  /** For each charge of each operation in turn, its place in `accounts`. */
  readonly places: number[] = [];
  /** The places of the keys that are being reset. */
  resets: Set<number> | undefined = undefined;
  private readonly placeOf = new AccountMap<number>();
  /** About how many keys' worth of work it is. */
  weight = 0;

  static of(operations: readonly Operation[]): Batch {
    const batch = new Batch();
    for (const operation of operations) batch.tryAdd(operation);
    return batch;
  }

  get isFull(): boolean {
    return this.weight >= MAX_KEYS || this.operations.length >= MAX_OPERATIONS;
  }

  /** Within a call, a key has one set of numbers, and a key that is reset has no other use. */
  tryAdd(operation: Operation): boolean {
    const { verb, charges } = operation;
    const { places } = this;
    const first = places.length;
    for (const charge of charges) {
      const place = this.placeOf.get(charge);
      if (place !== undefined && !this.mayShare(place, verb, charge)) {
        places.length = first;
        return false;
      }
      places.push(place ?? NEW);
    }
    for (let i = 0; i < charges.length; i++) {
      const charge = charges[i] as Charge;
      if (places[first + i] === NEW) places[first + i] = this.addAccount(charge, verb);
      if (charge.cost < 0 && isLog(charge.limit)) this.weight += LOG_REFUND_WEIGHT;
      const { limit, cost } = this.accounts[0] as Charge;
      if (i > 0 || verb !== Verb.consume || charge.limit !== limit || charge.cost !== cost) {
        this.isUniform = false;
      }
    }
    this.operations.push(operation);
    return true;
  }

  private mayShare(place: number, verb: Verb, { limit }: Charge): boolean {
    return verb !== Verb.reset && !this.resets?.has(place) && this.accounts[place]?.limit === limit;
  }

  private addAccount(charge: Charge, verb: Verb): number {
    if (verb === Verb.reset) this.resets = new Set(this.resets).add(this.accounts.length);
    this.placeOf.set(charge, this.accounts.length);
    this.weight += isLog(charge.limit) ? LOG_KEY_WEIGHT : 1;
    return this.accounts.push(charge) - 1;
  }
}

export const isLog = (limit: Limit): boolean => limit.algorithm.keepsLog === true;
