import { useLayoutEffect, useRef } from 'preact/hooks';

const HOLD_MS = 2000;

interface SteadyList<Item> {
  readonly items: readonly Item[];
  /** For the element that holds the rows. */
  readonly handlers: { onPointerMove(): void; onPointerLeave(): void };
}

/** Keeps a live list's order under a moving pointer, so that a click lands where it was aimed. */
export function useSteadyList<Item>(
  items: readonly Item[],
  idOf: (item: Item) => string,
): SteadyList<Item> {
  const heldUntil = useRef(0);
  const places = useRef(new Map<string, number>());
  const placeOf = (item: Item): number => places.current.get(idOf(item)) ?? places.current.size;
  const isHeld = performance.now() < heldUntil.current;
  const ordered = isHeld ? items.toSorted((a, b) => placeOf(a) - placeOf(b)) : items;
  places.current = new Map(ordered.map((item, i) => [idOf(item), i]));

  // Moving an element blurs it.
  const focused = document.activeElement as HTMLElement | null;
  useLayoutEffect(() => {
    if (document.activeElement === document.body) focused?.focus({ preventScroll: true });
  });

  const holdUntil = (time: number): void => {
    heldUntil.current = time;
  };
  return {
    items: ordered,
    handlers: {
      onPointerMove: () => holdUntil(performance.now() + HOLD_MS),
      onPointerLeave: () => holdUntil(0),
    },
  };
}
