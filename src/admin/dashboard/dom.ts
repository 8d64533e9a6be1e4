export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return within<T>(document, `#${id}`);
}

export function within<T extends HTMLElement = HTMLElement>(root: ParentNode, selector: string): T {
  const found = root.querySelector<T>(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return found;
}

/** Strings among the children become text, never markup. */
export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className = '',
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Writing the same text again would clear a selection, and make a screen reader repeat it. */
export function setText(target: Element, text: string): void {
  if (target.textContent !== text) target.textContent = text;
}

export type Tone = 'good' | 'warn' | 'bad' | 'plain';

export function setState(target: HTMLElement, text: string, tone: Tone): void {
  setText(target, text);
  target.dataset.tone = tone;
}

/** Leaves an unchanged list alone, since rewriting it closes it. The first option means "none". */
export function setOptions(select: HTMLSelectElement, none: string, values: string[]): void {
  const { options, value } = select;
  const wanted = ['', ...values];
  if (options.length === wanted.length && wanted.every((v, i) => options[i]?.value === v)) return;
  select.replaceChildren(...wanted.map((each) => new Option(each || none, each)));
  select.value = values.includes(value) ? value : '';
}
