const HOLD_MS = 2000;

export interface Row {
  readonly element: HTMLElement;
}

/** Rows that outlive each refresh, so that focus stays put and a click lands where it was aimed. */
export class LiveList<Item, ItemRow extends Row> {
  readonly #container: HTMLElement;
  readonly #idOf: (item: Item) => string;
  readonly #create: (item: Item) => ItemRow;
  readonly #rows = new Map<string, ItemRow>();
  #heldUntil = 0;

  constructor(
    container: HTMLElement,
    idOf: (item: Item) => string,
    create: (item: Item) => ItemRow,
  ) {
    this.#container = container;
    this.#idOf = idOf;
    this.#create = create;
    container.addEventListener('pointermove', () => {
      this.#heldUntil = performance.now() + HOLD_MS;
    });
    container.addEventListener('pointerleave', () => {
      this.#heldUntil = 0;
    });
  }

  show(items: readonly Item[], update: (row: ItemRow, item: Item) => void): void {
    const wanted = items.map((item) => {
      const id = this.#idOf(item);
      const row = this.#rows.get(id) ?? this.#create(item);
      this.#rows.set(id, row);
      update(row, item);
      return row.element;
    });
    if (performance.now() >= this.#heldUntil) this.#arrange(wanted);
  }

  /** Moving an element blurs it, so the others move around the focused row, which always stays. */
  #arrange(wanted: HTMLElement[]): void {
    const focused = [...this.#container.children].find((row) =>
      row.contains(document.activeElement),
    );
    const kept = new Set<Element>(wanted);
    if (focused) kept.add(focused);
    for (const [id, { element }] of this.#rows) {
      if (kept.has(element)) continue;
      element.remove();
      this.#rows.delete(id);
    }
    let next = this.#container.firstElementChild;
    for (const row of kept) {
      if (row === next || row === focused) next = row.nextElementSibling;
      else this.#container.insertBefore(row, next);
    }
  }
}
