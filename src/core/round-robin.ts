/** A queue for each client. The clients take turns, so a long queue delays only its own client. */
export class RoundRobin<Item> {
  /** The client whose turn is next comes first. */
  private readonly queues = new Map<string, Set<Item>>();

  get isEmpty(): boolean {
    return this.queues.size === 0;
  }

  add(client: string, item: Item): void {
    this.queues.set(client, (this.queues.get(client) ?? new Set<Item>()).add(item));
  }

  delete(client: string, item: Item): void {
    const queue = this.queues.get(client);
    if (queue?.delete(item) && queue.size === 0) this.queues.delete(client);
  }

  /** Takes out the oldest item of the next client that is not among `busy`. */
  next(busy?: ReadonlySet<string>): Item | undefined {
    for (const [client, queue] of this.queues) {
      if (busy?.has(client)) continue;
      const [item] = queue;
      queue.delete(item as Item);
      this.queues.delete(client);
      if (queue.size > 0) this.queues.set(client, queue);
      return item;
    }
    return undefined;
  }
}
