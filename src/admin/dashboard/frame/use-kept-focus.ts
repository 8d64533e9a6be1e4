// A browser forgets the focus when its element leaves the page, and the next Tab then starts from the top.

import type { RefObject } from 'preact';
import { useEffect, useRef } from 'preact/hooks';

/** Where an element stood when the focus was in it. */
interface Place {
  readonly element: Element;
  readonly parent: HTMLElement;
  readonly index: number;
}

/** The link by which a page was left. Several may lead to one address, so `nth` says which. */
interface Exit {
  readonly href: string;
  readonly nth: number;
}

/** The places of an element and of all that hold it, from the outside in. */
function placesOf(element: Element, root: Element): Place[] {
  const parent = element.parentElement;
  if (element === root || parent === null) return [];
  const index = [...parent.children].indexOf(element);
  return [...placesOf(parent, root), { element, parent, index }];
}

/** Gives the focus to the row that took the place of a removed one, or else to what held it. */
function focusReplacement({ element, parent, index }: Place): void {
  const row = element.matches('tr, li')
    ? (parent.children[index] ?? parent.lastElementChild)
    : null;
  const control = row?.querySelector<HTMLElement>('a, button');
  if (!control) parent.tabIndex = -1;
  (control ?? parent).focus({ preventScroll: true });
}

function keepFocusIn(root: HTMLElement): () => void {
  let places: Place[] = [];
  let exit: Exit | undefined;
  const linksTo = (href: string): HTMLAnchorElement[] =>
    [...root.querySelectorAll('a')].filter((link) => link.href === href);

  const noteFocus = ({ target }: Event): void => {
    if (target instanceof Element && !target.closest('dialog')) places = placesOf(target, root);
  };
  const noteExit = ({ target }: Event): void => {
    const link = (target as Element).closest('a');
    if (link === null) return;
    const left: Exit = { href: link.href, nth: linksTo(link.href).indexOf(link) };
    history.replaceState({ ...history.state, exit: left }, '');
  };
  const restore = (): void => {
    const link = exit && linksTo(exit.href)[exit.nth];
    if (link) {
      exit = undefined;
      link.focus();
    } else if (document.activeElement === document.body) {
      const removed = places.find(({ element }) => !element.isConnected);
      if (removed) focusReplacement(removed);
    }
  };

  const listening = new AbortController();
  const { signal } = listening;
  root.addEventListener('focusin', noteFocus, { signal });
  root.addEventListener('click', noteExit, { signal });
  // Back looks for the link until its rows have loaded, unless the operator moves on first.
  for (const type of ['popstate', 'keydown', 'pointerdown']) {
    const noteReturn = (): void => {
      exit = type === 'popstate' ? history.state?.exit : undefined;
    };
    addEventListener(type, noteReturn, { signal });
  }
  const observer = new MutationObserver(restore);
  observer.observe(root, { childList: true, subtree: true });
  return () => {
    listening.abort();
    observer.disconnect();
  };
}

/** Keeps the focus near what is removed within an element, and on Back returns it to the link that was followed. */
export function useKeptFocus(): RefObject<HTMLElement | null> {
  const root = useRef<HTMLElement | null>(null);
  useEffect(() => keepFocusIn(root.current as HTMLElement), []);
  return root;
}
