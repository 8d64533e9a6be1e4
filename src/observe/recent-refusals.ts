import type { DecisionRecord, Observer } from '../core/observer.ts';
import type { ReplicatedMap } from '../core/replicated-map.ts';
import { copyOf } from '../core/text.ts';

const PAGES = 40;
const REFUSALS_PER_PAGE = 25;
const KEPT_MS = 24 * 3_600_000;
const PER_SECOND = 20;
const BURST = 200;
const LONGEST_TEXT = 200;

export type RecentRefusal = Omit<DecisionRecord, 'log' | 'allowed'>;

/** Keeps the last thousand refusals of this process, and only a sample of a flood. */
export class RecentRefusals implements Observer {
  /** Each is JSON, so that it keeps no request alive. */
  private page: string[] = [];
  private pagesFilled = 0;
  private readonly changed = new Map<number, string[]>();
  private budget = BURST;
  private second = 0;
  private readonly keysThisSecond = new Set<string>();

  refused(key: string, describe: () => DecisionRecord): void {
    const second = Math.floor(Date.now() / 1000);
    if (second !== this.second) {
      this.budget = Math.min(BURST, this.budget + PER_SECOND * Math.max(0, second - this.second));
      this.second = second;
      this.keysThisSecond.clear();
    }
    // One flooder must not crowd out the refusal that somebody is asking about.
    if (this.budget < 1 || (this.budget < BURST / 2 && this.keysThisSecond.has(key))) return;
    this.budget--;
    this.keysThisSecond.add(key);
    const { log, allowed, ...refusal } = describe();
    const short = (_: string, value: unknown): unknown =>
      typeof value === 'string' ? value.slice(0, LONGEST_TEXT) : value;
    this.page.push(
      copyOf(
        JSON.stringify(
          { ...refusal, limits: refusal.limits.filter((each) => !each.allowed).slice(0, 8) },
          short,
        ),
      ),
    );
    this.changed.set(this.pagesFilled % PAGES, this.page);
    if (this.page.length < REFUSALS_PER_PAGE) return;
    this.page = [];
    this.pagesFilled++;
  }

  /** Writes the pages that have changed, under the name of this process. */
  publish(map: ReplicatedMap, writer: string): Promise<unknown> {
    const pages = [...this.changed];
    this.changed.clear();
    return Promise.all(
      pages.map(([slot, page]) =>
        map.put(`${writer}.${slot}`, `[${page.join()}]`, map.now + KEPT_MS),
      ),
    );
  }
}
