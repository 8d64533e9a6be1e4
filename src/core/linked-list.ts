// A list in order of arrival, from which any item can leave in constant time.

export interface Link<Item> {
  readonly item: Item;
  previous: Link<Item> | undefined;
  next: Link<Item> | undefined;
}

export class LinkedList<Item> {
  size = 0;
  private head: Link<Item> | undefined = undefined;
  private tail: Link<Item> | undefined = undefined;

  get first(): Item | undefined {
    return this.head?.item;
  }

  get last(): Item | undefined {
    return this.tail?.item;
  }

  push(item: Item): Link<Item> {
    const link: Link<Item> = { item, previous: this.tail, next: undefined };
    if (this.tail) this.tail.next = link;
    else this.head = link;
    this.tail = link;
    this.size++;
    return link;
  }

  shift(): Item | undefined {
    const { head } = this;
    if (head) this.remove(head);
    return head?.item;
  }

  /** The link must be in this list. */
  remove(link: Link<Item>): void {
    const { previous, next } = link;
    // A dead link that the collector has promoted would otherwise keep all the later ones alive.
    link.previous = link.next = undefined;
    if (previous) previous.next = next;
    else this.head = next;
    if (next) next.previous = previous;
    else this.tail = previous;
    this.size--;
  }
}
