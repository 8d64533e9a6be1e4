import type { Placement } from './endpoints.ts';
import { Queue, type Waiter } from './queue.ts';
import type { ServerLimit } from './server-limit.ts';
import type { Ticket } from './ticket.ts';

export interface Line extends Placement<ServerLimit> {
  readonly queue: Queue<Ticket>;
}

/** A lane's waiting calls. Each limit has a line of those surely under it, and one of guesses. */
export class WaitingRoom {
  readonly lines: Line[] = [];

  get isEmpty(): boolean {
    return this.lines.every(({ queue }) => queue.size === 0);
  }

  add(waiter: Waiter<Ticket>, { limit, isSure }: Placement<ServerLimit>): Line {
    let line = this.lines.find((each) => each.limit === limit && each.isSure === isSure);
    if (line === undefined) {
      line = { limit, isSure, queue: new Queue() };
      this.lines.push(line);
    }
    line.queue.add(waiter);
    return line;
  }

  takeAll(): Waiter<Ticket>[] {
    return this.lines.flatMap(({ queue }) => queue.takeAll());
  }
}
