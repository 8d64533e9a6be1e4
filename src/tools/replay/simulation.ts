import type { Admission } from '../../admission/admission.ts';
import { Admitter } from '../../admission/admitter.ts';
import { Bans } from '../../admission/bans.ts';
import type { Seat, SeatRequest } from '../../admission/seat.ts';
import { SWITCHING_PROTOCOLS } from '../../admission/seat.ts';
import { readCost, type SettledCharge } from '../../admission/settlement.ts';
import { MAX_GRANTED } from '../../algorithms/billing.ts';
import type { Config } from '../../config/config.ts';
import type { Decision, Outcome } from '../../core/decision.ts';
import { unescapeKeyPart } from '../../core/key.ts';
import type { FaultCode } from '../../core/observer.ts';
import { type Address, clientKeyOf } from '../../http/address.ts';
import { admitOptionsOf } from '../../policy/evaluation.ts';
import type { PolicyRequest } from '../../policy/request.ts';
import type { Rule } from '../../policy/rule.ts';
import { Registry } from './clients.ts';
import { Durations } from './durations.ts';
import { CHARGES, type Entry, entryOf, type Fact } from './input/entry.ts';
import { isAddress } from './input/peers.ts';
import { nameOfKey } from './key-names.ts';
import { Peak, PeakPair } from './load.ts';
import { LogClock } from './log-clock.ts';
import { LogEvaluator } from './logged.ts';
import { QueueTally } from './queue-tally.ts';
import { Seating } from './seating.ts';
import { storeOn } from './store-on-clock.ts';
import { Tally } from './tally.ts';
import { TokenTally } from './token-tally.ts';

const OK = 200;

const noFields = (): undefined => undefined;

/** A log does not say what customers had bought. */
const AMPLE_CREDITS = { grantedTo: (): number => MAX_GRANTED };

/** One policy, deciding on logged requests as the gateway would, on the log's own clock. */
export class Simulation {
  private readonly registry = new Registry();
  readonly overall = new Tally(this.registry);
  readonly byLimit: ReadonlyMap<string, Tally>;
  /** For the limits under which a request may cost more than 1. */
  readonly tokensByLimit: ReadonlyMap<string, TokenTally>;
  readonly byQueue: ReadonlyMap<string, QueueTally>;
  /** Of the requests that reach the upstream. */
  readonly peaks = new PeakPair();
  /** Of those among them that a limit matched. */
  readonly matchedPeak = new Peak(1000);
  /** How many requests were turned away, though their limits had room. */
  readonly faults = new Map<FaultCode, number>();
  private readonly evaluator: LogEvaluator;
  private readonly admitter: Admitter;
  private readonly clock = new LogClock();
  private readonly seating: Seating;
  private readonly durations = new Durations();
  /** The one that the admitter is reporting on. */
  private request: PolicyRequest | undefined = undefined;

  /** A limit is priced as it is among `allRules`, even if those are not all replayed. */
  constructor(policy: Config, facts: ReadonlySet<Fact>, allRules = policy.rules) {
    this.evaluator = new LogEvaluator(policy, facts, allRules);
    this.byLimit = new Map(
      [...policy.rules, ...policy.queues].map(({ limit, by }) => [
        limit.name,
        new Tally(this.registry, (key) => nameOfKey(key, by)),
      ]),
    );
    this.byQueue = new Map(policy.queues.map(({ limit }) => [limit.name, new QueueTally()]));
    const priced = policy.rules.filter((rule) => mayCountTokens(rule, facts));
    this.tokensByLimit = new Map(priced.map(({ limit }) => [limit.name, new TokenTally(limit)]));
    const store = storeOn(this.clock, policy.maxKeys);
    this.seating = new Seating(store, this.clock, policy.maxWaiting);
    this.admitter = new Admitter(
      store,
      {
        decided: (decision, charges) => this.tally(decision, charges),
        rejected: (code, decision, charges = []) => {
          this.faults.set(code, (this.faults.get(code) ?? 0) + 1);
          if (decision) this.tally(decision, charges);
        },
      },
      Bans.of(store),
    );
  }

  /** Gives the client's name. Two simulations can be compared only if they use the same names. */
  play(entry: Entry, named?: string): string {
    this.clock.advanceTo(entry.time);
    const evaluation = this.evaluator.evaluate(entry);
    const { seats, request, isPreflight } = evaluation;
    this.request = request;
    const admission = this.admitter.admit(evaluation.charges, {
      ...admitOptionsOf(evaluation),
      grants: AMPLE_CREDITS,
    }) as Admission;
    const client =
      named ??
      request.identity?.consumer ??
      (entry.client === undefined ? 'all' : nameOfAddress(request.address));
    const { allowed } = admission;
    const delayMs = allowed ? admission.delayMs : 0;
    if (admission.queuePlace) this.clock.after(admission.delayMs, () => admission.leaveQueue());
    if (allowed && seats) {
      // As in the gateway, a seat comes after any wait for a rate.
      if (delayMs === 0) this.seat(admission, seats, request, client);
      else this.clock.after(delayMs, () => this.seat(admission, seats, request, client));
      return client;
    }
    this.overall.add(entry.time, client, allowed, delayMs);
    if (allowed && !isPreflight) this.serve(admission, request, entry, delayMs);
    return client;
  }

  /** The log is over. The requests that still wait get their answers. */
  finish(): void {
    this.clock.runOut();
  }

  private seat(
    admission: Admission,
    seats: readonly SeatRequest[],
    request: PolicyRequest,
    client: string,
  ): void {
    const { clock, overall } = this;
    const entry = entryOf(request.sent);
    // It has lost its place in a rate's queue meanwhile.
    if (!admission.allowed) {
      overall.add(clock.now(), client, false, 0);
      return;
    }
    const served = this.durations.asServed(entry, (seats[0] as SeatRequest).key);
    const { delayMs } = admission;
    const tallySeat = (seat: Seat): void => {
      const { limit, key } = seat.request;
      const isSeated = seat.ticket.cause === undefined;
      this.byLimit.get(limit.name)?.add(clock.now(), key, isSeated, isSeated ? seat.waitedMs : 0);
      this.byQueue.get(limit.name)?.add(seat, served !== entry);
    };
    this.seating.seat(admission, seats, tallySeat, (waitedMs) => {
      const { allowed } = admission;
      this.request = request;
      this.admitter.report(admission);
      overall.add(clock.now(), client, allowed, allowed ? delayMs + waitedMs : 0);
      if (allowed) this.serve(admission, request, served, 0);
    });
  }

  /** Sends a request to the upstream, after a delay. */
  private serve(admission: Admission, request: PolicyRequest, entry: Entry, delayMs: number): void {
    const { clock, peaks } = this;
    peaks.add(clock.now(), delayMs);
    if (admission.charges.length > 0) this.matchedPeak.add(clock.now(), delayMs);
    if (!admission.awaitsAnswer) return;
    // A WebSocket gives up its seat at the head of its answer, and its logged duration is its life.
    if (entry.status === SWITCHING_PROTOCOLS) admission.tellSeats(noFields, entry.status);
    const settle = (): void =>
      admission.settle((_, limit) => this.evaluator.settledCost(request, limit), entry.status);
    const settledAfterMs = entry.record?.settledAfterMs;
    if (settledAfterMs !== undefined) clock.after(delayMs + settledAfterMs, settle);
    clock.after(delayMs + Math.ceil(entry.durationMs), () => {
      settle();
      // Without a status a queue would never learn the latency, which its longest wait follows.
      if (entry.status === 0) admission.tellSeats(noFields, OK);
      admission.release();
    });
  }

  private tally(decision: Decision, charges: readonly SettledCharge[]): void {
    const { outcomes, allowed } = decision;
    // Seats come last, so a request that has one has already waited out its delay.
    const delayMs = charges.at(-1)?.limit.fairQueue ? 0 : decision.delayMs;
    for (let i = 0; i < charges.length; i++) {
      const { limit, key, cost, settlement } = charges[i] as SettledCharge;
      // A queue is tallied when its wait is over, which for a shadow is later.
      if (limit.fairQueue) continue;
      const outcome = outcomes[i] as Outcome;
      this.byLimit.get(limit.name)?.add(this.clock.now(), key, outcome.allowed, outcome.delayMs);
      const tokens = this.tokensByLimit.get(limit.name);
      // A request with several keys of one limit counts once.
      if (tokens === undefined || (i > 0 && charges[i - 1]?.limit === limit)) continue;
      const settled = settlement?.settle
        ? readCost(
            this.evaluator.settledCost(this.request as PolicyRequest, limit),
            !!limit.currency,
          )
        : undefined;
      tokens.add(this.clock.now(), settled ?? cost, outcome, { allowed, delayMs });
    }
  }
}

function nameOfAddress(address: Address): string {
  const key = clientKeyOf(address);
  return isAddress(address) ? key : unescapeKeyPart(key);
}

function mayCountTokens(
  { limit, cost, costs, settlement }: Rule,
  facts: ReadonlySet<Fact>,
): boolean {
  const isLogged = ['cost', `cost:${limit.name}`, CHARGES].some((fact) => facts.has(fact));
  return isLogged || cost !== 1 || costs.length > 0 || settlement?.settle !== undefined;
}
