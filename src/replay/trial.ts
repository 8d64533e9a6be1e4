import TinyQueue from 'tinyqueue';
import { MILLISECOND } from '../core/clock.ts';
import type { Outcome } from '../core/decision.ts';
import { Tab, type TabListener } from '../http/tab.ts';
import { addressKey } from '../policy/address.ts';
import type { Policy } from '../policy/policy.ts';
import type { ChargeOnTerms } from '../policy/terms.ts';
import { MemoryStore } from '../stores/memory/memory-store.ts';
import { Registry } from './clients.ts';
import type { Entry } from './input/entry.ts';
import { Peak } from './load.ts';
import { Pricer } from './requests.ts';
import { Tally } from './tally.ts';

const CLIENT_IPV6_PREFIX = 64;

const QUIET: TabListener = { unreadableCost(): void {}, failed(): void {} };

interface Ending {
  readonly time: number;
  readonly tab: Tab;
  readonly entry: Entry;
}

/** One policy, deciding on logged requests as the gateway would, on the log's own clock. */
export class Trial {
  private readonly registry = new Registry();
  readonly overall = new Tally(this.registry);
  readonly byLimit: ReadonlyMap<string, Tally>;
  /** Of the requests that reach the upstream. */
  readonly peaks = { second: new Peak(1000), minute: new Peak(60_000) };
  private readonly pricer: Pricer;
  private readonly store: MemoryStore;
  private readonly endings = new TinyQueue<Ending>([], (a, b) => a.time - b.time);
  private now = 0;

  constructor(policy: Policy) {
    this.pricer = new Pricer(policy);
    this.byLimit = new Map(policy.rules.map(({ limit }) => [limit.name, new Tally(this.registry)]));
    this.store = new MemoryStore(policy.maxKeys);
    this.store.useClock(() => this.now * MILLISECOND);
  }

  /** Gives the client's name. Two trials can be compared only if they use the same names. */
  play(entry: Entry, named?: string): string {
    const { time } = entry;
    while ((this.endings.peek()?.time ?? Number.POSITIVE_INFINITY) <= time) {
      this.end(this.endings.pop() as Ending);
    }
    this.now = time;
    const { request, charges, isMalformed } = this.pricer.price(entry);
    const waitMs = charges.length === 0 ? 0 : this.decide(charges, entry);
    const delayMs = isMalformed ? undefined : waitMs;
    const client =
      named ??
      request.identity?.consumer ??
      (entry.peer ? addressKey(request.address, CLIENT_IPV6_PREFIX) : 'all');
    this.overall.add(time, client, delayMs !== undefined, delayMs ?? 0);
    if (delayMs === undefined) return client;
    this.peaks.second.add(time, delayMs);
    this.peaks.minute.add(time, delayMs);
    return client;
  }

  /** Gives the delay of a request that is admitted. */
  private decide(charges: ChargeOnTerms[], entry: Entry): number | undefined {
    const decision = this.store.consume(charges);
    const { allowed, delayMs, outcomes } = decision;
    for (let i = 0; i < charges.length; i++) {
      const { limit, key } = charges[i] as ChargeOnTerms;
      const outcome = outcomes[i] as Outcome;
      this.byLimit.get(limit.name)?.add(entry.time, key, outcome.allowed, outcome.delayMs);
    }
    if (!allowed) return undefined;
    const tab = Tab.open(charges, decision, this.store, QUIET);
    if (tab)
      this.endings.push({ time: entry.time + delayMs + Math.ceil(entry.durationMs), tab, entry });
    return delayMs;
  }

  private end({ time, tab, entry: { status, extras } }: Ending): void {
    this.now = time;
    tab.answered(
      status,
      (header, { name }) =>
        extras?.[`cost:${name}`] ?? extras?.cost ?? extras?.[`response:${header}`],
    );
    tab.freeSlots();
  }
}
