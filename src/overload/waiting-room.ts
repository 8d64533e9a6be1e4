// The requests that wait, ordered three ways: whose turn it is, whose key is heaviest, and who came first.

import { Heap, type HeapItem } from '../core/heap.ts';
import { type Link, LinkedList } from '../core/linked-list.ts';
import type { Flow } from './flow.ts';
import { PRIORITIES, type Ticket } from './ticket.ts';

/** A flow's place in a heap, as of when it was last ranked. */
interface Rank extends HeapItem {
  readonly flow: Flow;
  heap: Heap<Rank> | undefined;
  priority: number;
  score: number;
  /** Settles a tie, in favour of the request that came first. */
  arrivedAt: number;
}

const compare = (a: Rank, b: Rank): number =>
  a.priority - b.priority || a.score - b.score || a.arrivedAt - b.arrivedAt;

export class WaitingRoom {
  private readonly byArrival = new LinkedList<Ticket>();
  // A flow waits its turn in one of these two. Priority counts only in the first.
  private readonly withinShare = new Heap<Rank>((a, b) => compare(a, b) < 0);
  private readonly overShare = new Heap<Rank>((a, b) => compare(a, b) < 0);
  private readonly byDemand = new Heap<Rank>((a, b) => compare(a, b) > 0);
  private readonly ranks = new Map<Flow, [turn: Rank, demand: Rank]>();

  get size(): number {
    return this.byArrival.size;
  }

  get oldest(): Ticket | undefined {
    return this.byArrival.first;
  }

  /** The flow whose turn it is. */
  get next(): Flow | undefined {
    return (this.withinShare.first ?? this.overShare.first)?.flow;
  }

  /** The flow that is over its share by the least. */
  get leastOverShare(): Flow | undefined {
    return this.overShare.first?.flow;
  }

  /** The flow that uses and asks for the most, for its weight. */
  get heaviest(): Flow | undefined {
    return this.byDemand.first?.flow;
  }

  add(ticket: Ticket, flow: Flow): void {
    ticket.link = this.byArrival.push(ticket);
    flow.enqueue(ticket);
    if (flow.waiting === 1) this.ranks.set(flow, [unranked(flow), unranked(flow)]);
  }

  remove(ticket: Ticket, flow: Flow): void {
    this.byArrival.remove(ticket.link as Link<Ticket>);
    ticket.link = undefined;
    flow.dequeue(ticket);
    if (flow.waiting > 0) return;
    for (const rank of this.ranks.get(flow) as Rank[]) rank.heap?.delete(rank);
    this.ranks.delete(flow);
  }

  /** Must follow every change to a flow that has requests waiting. */
  rank(flow: Flow, isWithinShare: boolean): void {
    const [turn, demand] = this.ranks.get(flow) as [Rank, Rank];
    const { priority, arrivedAt } = flow.next as Ticket;
    turn.priority = isWithinShare ? PRIORITIES.indexOf(priority) : 0;
    turn.score = flow.standing;
    demand.score = flow.usage + flow.waiting / flow.weight;
    turn.arrivedAt = demand.arrivedAt = arrivedAt;
    place(turn, isWithinShare ? this.withinShare : this.overShare);
    place(demand, this.byDemand);
  }
}

const unranked = (flow: Flow): Rank => ({
  flow,
  heap: undefined,
  priority: 0,
  score: 0,
  arrivedAt: 0,
  heapIndex: -1,
});

function place(rank: Rank, heap: Heap<Rank>): void {
  if (rank.heap !== heap) rank.heap?.delete(rank);
  rank.heap = heap;
  heap.update(rank);
}
