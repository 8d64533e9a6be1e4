// Decisions that can still be settled. An id is 128 random bits that name a record in the store, so
// there is no secret to share among nodes, and swapping that record is what makes a settlement happen once.

import { hash, randomBytes } from 'node:crypto';
import { Admission } from '../../admission/admission.ts';
import type { Receipt } from '../../admission/bill.ts';
import type { FrontState } from '../../admission/front.ts';
import { hasSlots, type Limit, UNLIMITED } from '../../core/limit.ts';
import { RemoteUnavailableError } from '../../core/replicated-map.ts';
import type { Identity } from '../../policy/directory.ts';
import { withVouched } from '../../policy/identity.ts';
import { allowanceOf } from '../../policy/rule.ts';
import { type Body, costsOf } from './bodies.ts';
import { CallError } from './call-error.ts';
import type { Demand, NamedLimits } from './demand.ts';
import { Holds } from './holds.ts';
import type { RecordPlaces } from './record-places.ts';

const ID_KEPT_MS = 3_600_000;
/** A settled record is this and a mark of the call that settled it. */
const SETTLED = 'settled';
const SETTLED_KEPT_MS = 10 * 60_000;
const RETRY_EVERY_MS = 200;
const MAX_RETRIES = 10_000;
const ID = /^[\w-]{22}$/;

/** What is stored for an id. Any node of the fleet may read it, so its format must not change. */
interface StoredDecision {
  readonly caller?: Pick<Identity, 'consumer' | 'tenant' | 'plan' | 'claims'> | undefined;
  /** The inbox of the node that keeps its admission open, if one does. */
  readonly holder?: string | undefined;
  readonly holdsSlots: boolean;
  readonly limits: readonly Pick<Limit, 'name' | 'currency'>[];
  readonly payments: readonly {
    readonly name: string;
    /** The limit's `id`, which changes if the policy gives the name to other counters. */
    readonly id: string;
    readonly key: string;
    readonly cost: number;
    readonly at?: number | undefined;
    readonly beyond: number;
  }[];
}

/** Whoever can list the store's keys learns no id from them. */
const recordNameOf = (id: string): string => `id.${hash('sha256', id, 'base64url').slice(0, 22)}`;

const newId = (): string => randomBytes(16).toString('base64url');

const unknownId = (): CallError =>
  new CallError('UNKNOWN_ID', 'is not one that consume gave, or is too old to be settled.', 'id');

export class OpenDecisions {
  readonly holds: Holds;
  /** The retries of settlements that Redis may or may not have recorded. */
  private readonly retries = new Set<NodeJS.Timeout>();

  constructor(
    private readonly front: FrontState,
    private readonly places: RecordPlaces,
  ) {
    this.holds = new Holds(places.shared);
  }

  /** Takes over an admission that needs settling, and gives its id. */
  async open(admission: Admission, demand: Demand, slotTimeoutMs: number): Promise<string> {
    const { holds, places } = this;
    const { holdsSlots, charges } = admission;
    // Hold a quota's admission too, since its events do not count an estimate as used while that is open.
    const isHeld = holdsSlots || (!holds.isFull && charges.some(({ limit }) => limit.billing));
    const text = JSON.stringify(storedOf(admission, demand, isHeld ? holds.inbox : undefined));
    const keepMs = Math.max(ID_KEPT_MS, slotTimeoutMs);
    let id = newId();
    try {
      const name = recordNameOf(id);
      await places.of(name).swap(name, undefined, text, keepMs);
    } catch {
      // Redis may yet store that one, so another id is given, which only this node can settle.
      id = newId();
      places.local.set(recordNameOf(id), text, keepMs);
    }
    if (isHeld) holds.add(recordNameOf(id), admission, slotTimeoutMs);
    else admission.end();
    return id;
  }

  /** Gives false if it had been settled before. */
  async settle(limits: NamedLimits, { id, cost }: Body): Promise<boolean> {
    if (typeof id !== 'string' || !ID.test(id)) throw unknownId();
    const name = recordNameOf(id);
    const place = this.places.of(name);
    try {
      const text = await place.get(name);
      if (text === undefined) {
        // Its record may have been lost while this node still holds its slots.
        await this.holds.end(name);
        throw unknownId();
      }
      if (text.startsWith(SETTLED)) return false;
      const stored: StoredDecision = JSON.parse(text);
      const costs = statedCosts(stored, cost, limits);
      const mark = `${SETTLED} ${newId()}`;
      const attempt = async (): Promise<boolean> => {
        const found = await place.swap(name, text, mark, SETTLED_KEPT_MS);
        // The mark is there if an earlier attempt reached Redis and its answer was lost.
        if (found !== text && found !== mark) return false;
        await this.correctAndFree(name, stored, costs, limits);
        return true;
      };
      return await this.attemptOrRetryLater(attempt, performance.now() + SETTLED_KEPT_MS);
    } catch (error) {
      if (!(error instanceof RemoteUnavailableError)) throw error;
      // The work is over all the same.
      await this.holds.end(name);
      throw new CallError(
        'STORE_UNAVAILABLE',
        'The decision is kept in Redis, which is away. Try again.',
      );
    }
  }

  close(): void {
    this.holds.close();
    for (const retry of this.retries) clearTimeout(retry);
    if (this.retries.size > 0) this.reportLostSettlement();
  }

  /** Frees the slots of a decision whose id never reached its caller. */
  abandon(id: string): void {
    this.holds.end(recordNameOf(id));
  }

  /**
   * Rejects if Redis does not answer, and then goes on trying in the background. Redis may have
   * marked the decision as settled, and the caller's own retry would then correct nothing.
   */
  private async attemptOrRetryLater(
    attempt: () => Promise<boolean>,
    until: number,
  ): Promise<boolean> {
    try {
      return await attempt();
    } catch (error) {
      if (error instanceof RemoteUnavailableError) this.retryLater(attempt, until);
      throw error;
    }
  }

  private retryLater(attempt: () => Promise<boolean>, until: number): void {
    if (performance.now() > until || this.retries.size >= MAX_RETRIES) {
      this.reportLostSettlement();
      return;
    }
    const retry = setTimeout(() => {
      this.retries.delete(retry);
      this.attemptOrRetryLater(attempt, until).catch((error) => {
        if (!(error instanceof RemoteUnavailableError)) this.front.observer.failed?.(error);
      });
    }, RETRY_EVERY_MS).unref();
    this.retries.add(retry);
  }

  private reportLostSettlement(): void {
    this.front.observer.failed?.(
      new Error('Redis never confirmed a settlement, so its estimate may stand as its cost'),
    );
  }

  private async correctAndFree(
    name: string,
    stored: StoredDecision,
    costs: ReadonlyMap<string, number | undefined>,
    limits: NamedLimits,
  ): Promise<void> {
    const admission = this.resume(stored, limits);
    await admission.bill.reprice(({ limit }) => costs.get(limit.name));
    admission.end();
    const ending = stored.holder && this.holds.endAt(stored.holder, name);
    if (stored.holdsSlots) await ending;
  }

  /** The costs are corrected under the plan that the caller had then. A limit that has since gone is left out. */
  private resume(
    { caller, payments, limits: priced }: StoredDecision,
    limits: NamedLimits,
  ): Admission {
    const { policy } = limits;
    const { directory } = policy;
    const identity =
      caller &&
      withVouched(policy, { ...directory.consumer(caller.consumer ?? ''), ...caller }, caller);
    const receipts = payments.flatMap(({ name, id, key, cost, at, beyond }): Receipt[] => {
      const rule = limits.find(name);
      if (rule === undefined) return [];
      const allowance = allowanceOf(rule, identity);
      const limit = allowance === UNLIMITED || at === undefined ? rule.limit : allowance;
      const charge = { limit, key, cost, settlement: rule.settlement };
      if (limit.id === id) return [{ charge, at, beyond }];
      // The counter that it was charged to is no longer in use, but the usage history still is.
      const isSameUnit = priced.find((each) => each.name === name)?.currency === limit.currency;
      return isSameUnit && beyond === 0 ? [{ charge, at: undefined, beyond }] : [];
    });
    const tally = identity && directory.tallyOf?.(identity);
    return Admission.resume(receipts, this.front, { grants: directory.grants, tally });
  }
}

function storedOf(
  admission: Admission,
  demand: Demand,
  holder: string | undefined,
): StoredDecision {
  const { consumer, tenant, plan, claims } = demand.identity ?? {};
  return {
    caller: demand.identity && { consumer, tenant, plan, claims },
    holder,
    holdsSlots: admission.holdsSlots,
    limits: [...demand.charges, ...demand.unlimited]
      .filter(({ limit }) => !hasSlots(limit))
      .map(({ limit: { name, currency } }) => ({ name, currency })),
    payments: admission.bill.handOver().map(({ charge: { limit, key, cost }, at, beyond }) => ({
      name: limit.name,
      id: limit.id,
      key,
      cost,
      at,
      beyond,
    })),
  };
}

/** One number is for the limits that settle their cost, or for all of them if none does. */
function statedCosts(
  { limits: all }: StoredDecision,
  cost: unknown,
  limits: NamedLimits,
): Map<string, number | undefined> {
  const settling = all.filter(({ name }) => limits.find(name)?.settlement?.settle);
  const costs = costsOf(cost, all, settling.length > 0 ? settling : all);
  return new Map(all.map(({ name }, i) => [name, costs[i]]));
}
