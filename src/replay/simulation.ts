import TinyQueue from 'tinyqueue';
import type { Admission } from '../admission/admission.ts';
import { Admitter } from '../admission/admitter.ts';
import { Bans } from '../admission/bans.ts';
import type { Config } from '../config/config.ts';
import { MILLISECOND } from '../core/clock.ts';
import type { Decision, Outcome } from '../core/decision.ts';
import type { FaultCode } from '../core/observer.ts';
import type { Charge } from '../core/store.ts';
import { addressKey } from '../policy/address.ts';
import { MemoryStore } from '../stores/memory/memory-store.ts';
import { Registry } from './clients.ts';
import type { Entry, Fact } from './input/entry.ts';
import { Peak } from './load.ts';
import { LogEvaluator } from './logged.ts';
import { Tally } from './tally.ts';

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
  /** Of the requests that reach the upstream. */
  readonly peaks = { second: new Peak(1000), minute: new Peak(60_000) };
  /** How many requests were turned away, though their limits had room. */
  readonly faults = new Map<FaultCode, number>();
  private readonly evaluator: LogEvaluator;
  private readonly admitter: Admitter;
  private readonly due = new TinyQueue<Due>([], (a, b) => a.time - b.time);
  private now = 0;

  constructor(policy: Config, facts: ReadonlySet<Fact>) {
    this.evaluator = new LogEvaluator(policy, facts);
    this.byLimit = new Map(policy.rules.map(({ limit }) => [limit.name, new Tally(this.registry)]));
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
    const evaluation = this.evaluator.evaluate(entry);
    const admission = this.admitter.admit(evaluation.charges, evaluation) as Admission;
    const { allowed } = admission;
    const delayMs = allowed ? admission.delayMs : 0;
    if (admission.isQueued) {
      this.due.push({ time: time + admission.delayMs, run: () => admission.leaveQueue() });
    }
    if (allowed && admission.isOpen) {
      const end = time + delayMs + Math.ceil(entry.durationMs);
      this.due.push({ time: end, run: () => respond(admission, entry) });
    }
    const { identity, address } = evaluation.request;
    const client =
      named ?? identity?.consumer ?? (entry.peer ? addressKey(address, CLIENT_IPV6_PREFIX) : 'all');
    this.overall.add(time, client, allowed, delayMs);
    if (allowed && !evaluation.isPreflight) {
      this.peaks.second.add(time, delayMs);
      this.peaks.minute.add(time, delayMs);
    }
    return client;
  }

  private tally({ outcomes }: Decision, charges: readonly Charge[]): void {
    for (let i = 0; i < charges.length; i++) {
      const { limit, key } = charges[i] as Charge;
      const { allowed, delayMs } = outcomes[i] as Outcome;
      this.byLimit.get(limit.name)?.add(this.now, key, allowed, delayMs);
    }
  }
}

function respond(admission: Admission, { status, extras }: Entry): void {
  admission.settle(
    (header, { name }) =>
      extras?.[`settled:${name}`] ??
      extras?.[`cost:${name}`] ??
      extras?.cost ??
      extras?.[`response:${header}`],
    status,
  );
  admission.release();
}
