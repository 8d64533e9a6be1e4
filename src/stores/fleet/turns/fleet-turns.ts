// This node's view of the lines in which processes wait. Every change to a line is broadcast, so a
// key that nobody waits for costs Redis nothing beyond its decisions.

import { SetMap } from '../../../core/set-map.ts';
import type { Account } from '../../../core/store.ts';
import type { Place, Turns } from '../../../core/turns.ts';
import type { Refusals } from '../decide/refusals.ts';
import { FleetPlace, type KnownLine, type PlaceHost } from './fleet-place.ts';
import type { LineListener, LineNews, LineStep, SharedLines } from './shared-lines.ts';

const FIRST_SWEEP = 256;

export class FleetTurns implements Turns, LineListener, PlaceHost {
  private readonly known = new Map<string, KnownLine>();
  /** This node's places that somebody waits in, by each line that they heed. */
  private readonly waiting = new SetMap<string, FleetPlace>();
  private readonly steps = new Set<Promise<unknown>>();
  private sweepAt = FIRST_SWEEP;
  private isClosed = false;

  constructor(
    private readonly lines: SharedLines,
    private readonly refusals: Pick<Refusals, 'forget'>,
  ) {}

  get isListening(): boolean {
    return !this.isClosed && this.lines.listen(this);
  }

  placeFor(accounts: readonly Account[], onWake: () => void): Place {
    const line = this.lineOf(accounts);
    const alone = accounts.length > 1 ? accounts.map((each) => this.lineOf([each])) : [];
    return new FleetPlace(this, line, [line, ...alone], accounts, onWake);
  }

  wake(accounts: readonly Account[]): void {
    if (!this.isListening || this.known.size === 0) return;
    const line = this.lineOf(accounts);
    const first = this.latest(line)?.places[0];
    if (first === undefined) return;
    const own = this.waiting.get(line).find(({ id }) => id === first);
    if (own) own.onWake();
    else this.step(line, { verb: 'wake' });
  }

  wakeAll(account: Account): void {
    this.step(this.lineOf([account]), { verb: 'wake' });
  }

  /** Gives up this node's places, so that the others need not wait for them to lapse. */
  async close(): Promise<void> {
    for (const place of this.waiting.values()) {
      place.leave();
      place.onWake();
    }
    this.isClosed = true;
    await Promise.all(this.steps);
  }

  latest(line: string): KnownLine | undefined {
    const known = this.known.get(line);
    return known && performance.now() < known.until ? known : undefined;
  }

  async step(line: string, step: LineStep): Promise<void> {
    if (this.isClosed) return;
    const answer = this.lines.step(line, step);
    this.steps.add(answer);
    const news = await answer;
    this.steps.delete(answer);
    if (news) this.heard(news);
    else this.known.delete(line);
  }

  enter(place: FleetPlace): void {
    for (const line of place.heeds) this.waiting.add(line, place);
  }

  exit(place: FleetPlace): void {
    for (const line of place.heeds) this.waiting.delete(line, place);
  }

  heard({ line, at, by, leftMs, places }: LineNews): void {
    const before = this.latest(line);
    const isWake = by === '';
    // Answers and broadcasts come over two connections, and so in either order.
    const isLatest = before === undefined || at > before.at;
    if (isLatest) {
      const servedAt = this.known.get(line)?.servedAt;
      this.known.set(line, { at, places, until: performance.now() + leftMs, servedAt });
      if (this.known.size >= this.sweepAt) this.sweep();
    } else if (!isWake) return;
    const isSameTurn = !isWake && before?.places[0] === places[0];
    for (const place of this.waiting.get(line)) {
      if (!isWake && place.line !== line) continue;
      // A key that another node has reset must not be refused from this node's memory.
      if (isWake) this.refusals.forget(place.accounts);
      // Those behind the first wake only to set their timers anew.
      if (place.id !== by && !(isSameTurn && place.id === places[0])) place.onWake();
    }
  }

  connected(): void {
    this.known.clear();
    for (const place of this.waiting.values()) place.onWake();
  }

  private lineOf(accounts: readonly Account[]): string {
    const names = accounts.map(({ limit, key }) => JSON.stringify([limit.name, key]));
    return this.lines.nameOf(names.sort().join());
  }

  private sweep(): void {
    for (const line of this.known.keys()) if (!this.latest(line)) this.known.delete(line);
    this.sweepAt = Math.max(FIRST_SWEEP, this.known.size * 2);
  }
}
