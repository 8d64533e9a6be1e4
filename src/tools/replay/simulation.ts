import TinyQueue from 'tinyqueue';
import type { Admission } from '../../admission/admission.ts';
import { Admitter } from '../../admission/admitter.ts';
import { Bans } from '../../admission/bans.ts';
import { readCost, type SettledCharge } from '../../admission/settlement.ts';
import type { Config } from '../../config/config.ts';
import { MILLISECOND } from '../../core/clock.ts';
import type { Decision, Outcome } from '../../core/decision.ts';
import { unescapeKeyPart } from '../../core/key.ts';
import type { FaultCode } from '../../core/observer.ts';
import { type Address, addressKey } from '../../http/address.ts';
import { admitOptionsOf } from '../../policy/evaluation.ts';
import type { Rule } from '../../policy/rule.ts';
import { MemoryStore } from '../../stores/memory/memory-store.ts';
import { Registry } from './clients.ts';
import { CHARGES, type Entry, type Fact } from './input/entry.ts';
import { isAddress } from './input/peers.ts';
import { nameOfKey } from './key-names.ts';
import { Peak } from './load.ts';
import { LogEvaluator } from './logged.ts';
import { Tally } from './tally.ts';
import { TokenTally } from './token-tally.ts';

const CLIENT_IPV6_PREFIX = 64;

/** Something that is due on the log's clock. */
interface Due {
  readonly time: number;
  run(): void;
}

/** One policy, deciding on logged requests as the gateway would, on the log's own clock. */
export class Simulation {
  private readonly registry = new Registry();
  readonly overall = new Tally(this.registry);
  readonly byLimit: ReadonlyMap<string, Tally>;
  /** For the limits under which a request may cost more than 1. */
  readonly tokensByLimit: ReadonlyMap<string, TokenTally>;
  /** Of the requests that reach the upstream. */
  readonly peaks = { second: new Peak(1000), minute: new Peak(60_000) };
  /** How many requests were turned away, though their limits had room. */
  readonly faults = new Map<FaultCode, number>();
  private readonly evaluator: LogEvaluator;
  private readonly admitter: Admitter;
  private readonly due = new TinyQueue<Due>([], (a, b) => a.time - b.time);
  private now = 0;
  private extras: Entry['extras'] = undefined;

  /** A limit is priced as it is among `allRules`, even if those are not all replayed. */
  constructor(policy: Config, facts: ReadonlySet<Fact>, allRules = policy.rules) {
    this.evaluator = new LogEvaluator(policy, facts, allRules);
    this.byLimit = new Map(
      policy.rules.map(({ limit, by }) => [
        limit.name,
        new Tally(this.registry, (key) => nameOfKey(key, by)),
      ]),
    );
    const priced = policy.rules.filter((rule) => mayCountTokens(rule, facts));
    this.tokensByLimit = new Map(priced.map(({ limit }) => [limit.name, new TokenTally()]));
    const store = new MemoryStore(policy.maxKeys);
    store.useClock(() => this.now * MILLISECOND);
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
    const { time } = entry;
    while ((this.due.peek()?.time ?? Number.POSITIVE_INFINITY) <= time) {
      const next = this.due.pop() as Due;
      this.now = next.time;
      next.run();
    }
    this.now = time;
    this.extras = entry.extras;
    const evaluation = this.evaluator.evaluate(entry);
    const admission = this.admitter.admit(
      evaluation.charges,
      admitOptionsOf(evaluation),
    ) as Admission;
    const { allowed } = admission;
    const delayMs = allowed ? admission.delayMs : 0;
    if (admission.queuePlace) {
      this.due.push({ time: time + admission.delayMs, run: () => admission.leaveQueue() });
    }
    if (allowed && admission.isOpen) {
      const end = time + delayMs + Math.ceil(entry.durationMs);
      const settledAfterMs = entry.record?.settledAfterMs;
      if (settledAfterMs !== undefined)
        this.due.push({
          time: time + delayMs + settledAfterMs,
          run: () => settle(admission, entry),
        });
      this.due.push({ time: end, run: () => respond(admission, entry) });
    }
    const { identity, address } = evaluation.request;
    const client = named ?? identity?.consumer ?? (entry.peer ? nameOfAddress(address) : 'all');
    this.overall.add(time, client, allowed, delayMs);
    if (allowed && !evaluation.isPreflight) {
      this.peaks.second.add(time, delayMs);
      this.peaks.minute.add(time, delayMs);
    }
    return client;
  }

  private tally(decision: Decision, charges: readonly SettledCharge[]): void {
    const { outcomes } = decision;
    for (let i = 0; i < charges.length; i++) {
      const { limit, key, cost, settlement } = charges[i] as SettledCharge;
      const outcome = outcomes[i] as Outcome;
      this.byLimit.get(limit.name)?.add(this.now, key, outcome.allowed, outcome.delayMs);
      const tokens = this.tokensByLimit.get(limit.name);
      // A request with several keys of one limit counts once.
      if (tokens === undefined || (i > 0 && charges[i - 1]?.limit === limit)) continue;
      const settled = settlement?.settle
        ? readCost(loggedCost(this.extras, settlement.settle, limit.name))
        : undefined;
      tokens.add(this.now, settled ?? cost, outcome, decision);
    }
  }
}

function nameOfAddress(address: Address): string {
  const key = addressKey(address, CLIENT_IPV6_PREFIX);
  return isAddress(address) ? key : unescapeKeyPart(key);
}

function mayCountTokens(
  { limit, cost, costs, settlement }: Rule,
  facts: ReadonlySet<Fact>,
): boolean {
  const isLogged = ['cost', `cost:${limit.name}`, CHARGES].some((fact) => facts.has(fact));
  return isLogged || cost !== 1 || costs.length > 0 || settlement?.settle !== undefined;
}

const loggedCost = (extras: Entry['extras'], header: string, limitName: string): unknown =>
  extras?.[`settled:${limitName}`] ??
  extras?.[`cost:${limitName}`] ??
  extras?.cost ??
  extras?.[`response:${header}`];

function settle(admission: Admission, { status, extras }: Entry): void {
  admission.settle((header, { name }) => loggedCost(extras, header, name), status);
}

function respond(admission: Admission, entry: Entry): void {
  settle(admission, entry);
  admission.release();
}
