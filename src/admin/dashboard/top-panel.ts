import type { TopEntry } from './api-types.ts';
import { element, setText, within } from './dom.ts';
import { duration, total } from './format.ts';
import { keyElement } from './key-text.ts';
import { LiveList } from './live-list.ts';

class TopRow {
  readonly #count = element('span', 'count');
  readonly element: HTMLElement;

  constructor({ key, limit }: TopEntry, onChoose: () => void) {
    const button = element('button', '', keyElement(key), element('small', '', limit), this.#count);
    button.addEventListener('click', onChoose);
    this.element = element('li', '', button);
  }

  update(count: number, most: number): void {
    setText(this.#count, total(count));
    this.element.style.setProperty('--share', `${(count / most) * 100}%`);
  }
}

export interface TopWording {
  /** What the counts are of. */
  readonly unit: string;
  readonly none: string;
}

/** A ranking of keys, each of which can be chosen. */
export class TopPanel {
  readonly #section: HTMLElement;
  readonly #wording: TopWording;
  readonly #rows: LiveList<TopEntry, TopRow>;

  constructor(section: HTMLElement, wording: TopWording, onChoose: (entry: TopEntry) => void) {
    this.#section = section;
    this.#wording = wording;
    this.#rows = new LiveList(
      within(section, 'ol'),
      ({ limit, key }) => JSON.stringify([limit, key]),
      (entry) => new TopRow(entry, () => onChoose(entry)),
    );
  }

  update(entries: readonly TopEntry[], windowSeconds: number, limit: string | undefined): void {
    const most = Math.max(1, ...entries.map(({ count }) => count));
    this.#rows.show(entries, (row, { count }) => row.update(count, most));
    const { unit, none } = this.#wording;
    const caption = `${unit} in the last ${duration(windowSeconds * 1000)}`;
    setText(within(this.#section, '.caption'), limit ? `${caption}, under ${limit}` : caption);
    setText(within(this.#section, '.empty'), entries.length === 0 ? none : '');
  }

  showFailure(reason: string): void {
    setText(within(this.#section, '.caption'), `Out of date. ${reason}`);
  }
}
