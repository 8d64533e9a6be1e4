import { element } from './dom.ts';

const LOW = 0.2;

/** How much is left in one bucket. The figure beside it says the same to a screen reader. */
export class Meter {
  readonly #level = element('span', 'level');
  readonly element = element('span', 'meter', this.#level);

  set(share: number): void {
    this.#level.style.width = `${Math.min(1, Math.max(0, share)) * 100}%`;
    this.element.dataset.tone = share <= 0 ? 'bad' : share <= LOW ? 'warn' : 'good';
  }
}
