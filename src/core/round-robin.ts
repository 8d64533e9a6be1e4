import { LinkedList } from './linked-list.ts';

/**
 * A queue for each client. The clients take turns, so a long queue delays only its own client.
 * Items are in linked lists, as the discarded tables of a busy Set keep its old items alive.
 */
export class RoundRobin<Item> {
  /** The client whose turn is next comes first. */
  private readonly queues = new Map<string, LinkedList<Item>>();

  get isEmpty(): boolean {
    return this.queues.size === 0;
  }

  /** Gives a function that takes it out again. That must not be called once `next` has given it. */
  add(client: string, item: Item): () => void {
    const queue = this.queues.get(client) ?? new LinkedList<Item>();
    const link = queue.push(item);
    this.queues.set(client, queue);
    return () => {
      queue.remove(link);
      if (queue.size === 0) this.queues.delete(client);
    };
  }

  /** Takes out the oldest item of the next client that is not among `busy`. */
  next(busy?: ReadonlySet<string>): Item | undefined {
    for (const [client, queue] of this.queues) {
      if (busy?.has(client)) continue;
      const item = queue.shift();
      if (queue.size > 0 && this.queues.size === 1) return item;
      this.queues.delete(client);
      if (queue.size > 0) this.queues.set(client, queue);
      return item;
    }
    return undefined;
  }
}
