// A flow is one key's traffic: the seats that it holds and has lately held, and its waiting requests.

import { type Link, LinkedList } from '../core/linked-list.ts';
import { PRIORITIES, type Ticket } from './ticket.ts';

/** How much the seats that a key holds at this moment count, beside those that it has held lately. */
const PRESENT = 0.15;

export class Flow {
  weight = 1;
  seats = 0;
  waiting = 0;
  /** The mean number of seats that it has lately held, as of `agedAt`. */
  recentSeats = 0;
  /** On the clock of its `Flows`. */
  agedAt = 0;
  /** When one of its requests was last turned away. */
  shedAt = Number.NEGATIVE_INFINITY;
  /** Its place among the flows that have no request. */
  idleLink: Link<Flow> | undefined = undefined;
  /** Its waiting requests, by priority. Most flows never wait, and have none. */
  private lines: LinkedList<Ticket>[] | undefined = undefined;

  constructor(readonly key: string) {}

  /** The seats that it uses, for its weight. This follows their time, so slow requests count for more than fast ones. */
  get usage(): number {
    return (PRESENT * this.seats + (1 - PRESENT) * this.recentSeats) / this.weight;
  }

  /** Orders flows as `usage` does, even if they were aged at different times, since all usage fades at one rate. */
  get standing(): number {
    return Math.log(this.usage) + this.agedAt;
  }

  /** Its oldest request of the highest priority. */
  get next(): Ticket | undefined {
    return this.lines?.find(({ size }) => size > 0)?.first;
  }

  /** Its newest request of the lowest priority. */
  get mostExpendable(): Ticket | undefined {
    return this.lines?.findLast(({ size }) => size > 0)?.last;
  }

  age(clock: number, addedSeats: number): void {
    const kept = Math.exp(this.agedAt - clock);
    this.recentSeats = this.recentSeats * kept + this.seats * (1 - kept);
    this.agedAt = clock;
    this.seats += addedSeats;
  }

  enqueue(ticket: Ticket): void {
    ticket.linkInFlow = this.lineOf(ticket).push(ticket);
    this.waiting++;
  }

  dequeue(ticket: Ticket): void {
    this.lineOf(ticket).remove(ticket.linkInFlow as Link<Ticket>);
    ticket.linkInFlow = undefined;
    this.waiting--;
  }

  private lineOf({ priority }: Ticket): LinkedList<Ticket> {
    this.lines ??= PRIORITIES.map(() => new LinkedList());
    return this.lines[PRIORITIES.indexOf(priority)] as LinkedList<Ticket>;
  }
}
