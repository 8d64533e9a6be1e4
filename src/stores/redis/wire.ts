// The bytes that pass between a node and decide.lua. Numbers are little-endian doubles, since text
// would cost Redis more than the arithmetic does.

import { MAX_USED, type Meter } from '../../algorithms/meter.ts';
import type { Limit } from '../../core/limit.ts';
import type { Charge } from '../../core/store.ts';
import {
  type LeaseRequest,
  type PutBack,
  type SharedUsage,
  type UsageReport,
  Verb,
} from '../fleet/operation.ts';
import { type Batch, isLog } from './batch.ts';
import { LIMIT, STATE, UNIFORM } from './layout.ts';

const HEADER_BYTES = 10;
const MOST_CHARGE_BYTES = 62;

/** The input of consume.lua, if the batch is one that it can run. */
export function encodePlain(
  batch: Batch,
  expectedTime: number,
  scriptTime = 0,
): Buffer | undefined {
  const { accounts, places } = batch;
  const { limit, cost } = accounts[0] as Charge;
  const isPlain = !limit.startsEmpty && limit.count > 0 && limit.sync === 'exact';
  if (!batch.isUniform || !limit.algorithm.luaInline || !isPlain || cost === 0) return undefined;
  const counts = UNIFORM.bytes + STATE.bytes;
  const input = Buffer.allocUnsafe(counts + accounts.length).fill(0);
  input.writeDoubleLE(scriptTime, UNIFORM.now);
  input.writeDoubleLE(cost, UNIFORM.cost);
  writeWindow(input, 0, UNIFORM, limit, expectedTime);
  writeNumbers(input, UNIFORM.bytes, STATE, limit);
  input[UNIFORM.bytes + STATE.version] = 1;
  for (const place of places) (input[counts + place] as number)++;
  return input;
}

/** The input of decide.lua. Calendar windows are those that hold `expectedTime`. `scriptTime` is as RedisClock gives it. */
export function encode(batch: Batch, expectedTime: number, scriptTime = 0): Buffer {
  const { accounts, places, resets } = batch;
  // Each limit is written once, and keys refer to it by its number, counted from 1.
  const limits = new Map<Limit, number>();
  for (const { limit } of accounts) if (!limits.has(limit)) limits.set(limit, limits.size + 1);
  const input = Buffer.allocUnsafe(
    HEADER_BYTES +
      limits.size * LIMIT.bytes +
      accounts.length * 2 +
      places.length * MOST_CHARGE_BYTES,
  );

  let offset = input.writeUInt16LE(limits.size, input.writeDoubleLE(scriptTime));
  for (const limit of limits.keys()) offset = writeLimit(input, offset, limit, expectedTime);
  accounts.forEach(({ limit }, place) => {
    offset = input.writeUInt16LE(resets?.has(place) ? 0 : (limits.get(limit) as number), offset);
  });
  return input.subarray(0, writeOperations(input, offset, batch));
}

function writeLimit(input: Buffer, start: number, limit: Limit, time: number): number {
  input.write(limit.algorithm.tag, start + LIMIT.tag, 'latin1');
  input[start + LIMIT.flags] =
    (limit.startsEmpty ? 1 : 0) +
    (limit.shadow ? 2 : 0) +
    (limit.sync === 'periodic' ? 4 : 0) +
    (limit.countsRefused ? 8 : 0);
  writeNumbers(input, start, LIMIT, limit);
  writeWindow(input, start, LIMIT, limit, time);
  return start + LIMIT.bytes;
}

function writeNumbers(
  input: Buffer,
  start: number,
  record: typeof LIMIT | typeof STATE,
  limit: Limit,
): void {
  input.writeDoubleLE(limit.capacity, start + record.capacity);
  input.writeDoubleLE(limit.refillTokens, start + record.refillTokens);
  input.writeDoubleLE(limit.refillTime, start + record.refillTime);
}

function writeWindow(
  input: Buffer,
  start: number,
  record: typeof LIMIT | typeof UNIFORM,
  limit: Limit,
  time: number,
): void {
  const window = limit.followsCalendar ? limit.windowAt(time) : undefined;
  // How far below zero Redis may charge. The node tells a refusal from an admission by itself.
  const overdraft = limit.countsRefused ? MAX_USED - limit.capacity : limit.queue;
  input.writeDoubleLE(overdraft, start + record.queue);
  input.writeDoubleLE(limit.period, start + record.period);
  input.writeDoubleLE(window?.start ?? 0, start + record.windowStart);
  input.writeDoubleLE(window?.end ?? 0, start + record.windowEnd);
}

/** Each charge is its verb, whether more of its request follows, a repeat count, its key and cost. */
function writeOperations(input: Buffer, start: number, { operations, places }: Batch): number {
  let offset = start;
  let next = 0;
  // The last request, if an equal one can be counted into it.
  let run: { offset: number; place: number; cost: number; times: number } | undefined;
  for (const { verb, charges, chargedAt } of operations) {
    let left = charges.length;
    for (const charge of charges) {
      const { limit, cost } = charge;
      const place = places[next++] as number;
      const repeatable = verb === Verb.consume && charges.length === 1 && !isLog(limit);
      if (verb === Verb.reset) continue;
      if (repeatable && run?.place === place && run.cost === cost) {
        input.writeUInt16LE(++run.times, run.offset + 2);
        continue;
      }
      run = repeatable ? { offset, place, cost, times: 1 } : undefined;
      input[offset] = verb;
      input[offset + 1] = --left > 0 ? 1 : 0;
      input.writeUInt16LE(1, offset + 2);
      input.writeUInt16LE(place + 1, offset + 4);
      offset = input.writeDoubleLE(cost, offset + 6);
      if (verb === Verb.consume) continue;
      for (const detail of detailsOf(verb, charge, chargedAt))
        offset = input.writeDoubleLE(detail, offset);
    }
  }
  return offset;
}

function detailsOf(verb: Verb, charge: Charge, chargedAt = Number.POSITIVE_INFINITY): number[] {
  if (verb === Verb.lease) {
    const { oldId, newId, keep, back, need, life } = charge as LeaseRequest;
    return [oldId, newId, keep, back, need, life];
  }
  if (verb === Verb.report) {
    const { spentAt, unrefilled, keepFor } = charge as UsageReport;
    return [spentAt, unrefilled, keepFor];
  }
  if (verb === Verb.putBack) {
    const { at, used, carry, excess, log } = (charge as PutBack).usage;
    return [log?.times.at(-1) ?? at, used, carry, excess];
  }
  return verb === Verb.adjust ? [chargedAt] : [];
}

/** Each key's stored usage, then a summary for each lease, report or charge to a log, then the time. */
export type Reply = readonly (Buffer | number | null)[];

export class ReplyReader {
  /** Redis's time, in epoch microseconds. */
  readonly now: number;
  /** When the key that was last read had been written, or 0 if it is absent. */
  writtenAt = 0;
  private next = 0;

  constructor(private readonly reply: Reply) {
    this.now = reply.at(-1) as number;
  }

  /** Loads the next key's usage, as of now. Gives how many of its tokens are leased out. */
  readUsage(meter: Meter, limit: Limit): number {
    const state = this.reply[this.next++] as Buffer | null;
    if (state === null) {
      this.writtenAt = 0;
      meter.start(limit, this.now);
      return 0;
    }
    this.writtenAt = state.readDoubleLE(STATE.at);
    meter.at = this.writtenAt;
    meter.used = state.readDoubleLE(STATE.used);
    meter.carry = state.readDoubleLE(STATE.carry);
    meter.excess = state.readDoubleLE(STATE.excess);
    const capacity = state.readDoubleLE(STATE.capacity);
    const refillTokens = state.readDoubleLE(STATE.refillTokens);
    const refillTime = state.readDoubleLE(STATE.refillTime);
    const startsEmpty = state[STATE.version] === 2;
    const same =
      startsEmpty === limit.startsEmpty &&
      capacity === limit.capacity &&
      refillTokens === limit.refillTokens &&
      refillTime === limit.refillTime;
    meter.limit = same ? limit : { ...limit, startsEmpty, capacity, refillTokens, refillTime };
    meter.catchUp(limit, this.now);
    return state.length > STATE.bytes ? state.readDoubleLE(STATE.bytes) : 0;
  }

  /** Loads the usage after a lease or a report, which Redis alone works out. */
  readBalance(meter: Meter): SharedUsage {
    const summary = this.reply[this.next++] as Buffer;
    meter.used = summary.readDoubleLE(0);
    meter.carry = summary.readDoubleLE(8);
    meter.excess = summary.readDoubleLE(16);
    const { limit, at, used, carry, excess } = meter;
    return {
      usage: { limit, at, used, carry, excess, log: undefined },
      held: summary.readDoubleLE(24),
      granted: summary.readDoubleLE(32),
      carriedOver: summary.readDoubleLE(40) === 1,
      life: summary.readDoubleLE(48),
    };
  }

  /** Loads a log of two entries that gives the same figures for this cost as the real one. */
  readLogSummary(meter: Meter, cost: number): void {
    const summary = this.reply[this.next++] as Buffer;
    const used = summary.readDoubleLE(0);
    const blocking = summary.readDoubleLE(8);
    const newest = summary.readDoubleLE(16);
    const mustLeave = used + cost - meter.limit.capacity;
    this.writtenAt = newest;
    meter.at = Math.max(meter.at, newest);
    meter.used = used;
    if (used === 0) meter.log = undefined;
    else if (blocking === newest) meter.log = { first: 0, times: [newest], totals: [0, used] };
    else meter.log = { first: 0, times: [blocking, newest], totals: [0, mustLeave, used] };
  }
}
