import type { LimitStatus, StoreStatus } from './api-types.ts';
import { BucketFill } from './bucket-fill.ts';
import { element, setText } from './dom.ts';
import { perSecond, total } from './format.ts';
import { type History, outcomeCounter } from './history.ts';
import { SPARKLINE_SECONDS, Sparkline } from './sparkline.ts';

export function describeLimit({ summary, algorithm, by, plans }: LimitStatus): string {
  const planList = plans.length > 0 ? [`plans: ${plans.join(', ')}`] : [];
  return [summary, algorithm, `by ${by.join(', ')}`, ...planList].join(' · ');
}

class OutcomeCell {
  readonly #rate = element('span');
  readonly #total = element('small');
  readonly element = element('td', 'number', this.#rate, this.#total);

  update(label: string, rate: number | null, count: number): void {
    this.element.dataset.label = label;
    this.element.classList.toggle('active', Boolean(rate));
    setText(this.#rate, perSecond(rate));
    setText(this.#total, `${total(count)} in all`);
  }
}

export class LimitRow {
  readonly #name = element('button', 'link');
  readonly #shadow = element('span', 'tag', 'shadow');
  readonly #description = element('small');
  readonly #allowed = new OutcomeCell();
  readonly #refused = new OutcomeCell();
  readonly #sparkline = new Sparkline();
  readonly #fill = new BucketFill();
  readonly element: HTMLElement;

  constructor(name: string, onChoose: () => void) {
    this.#name.append(name);
    this.#shadow.title = 'Counts what it would refuse, and refuses nothing';
    this.#refused.element.classList.add('refusals');
    const heading = element('th', '', this.#name, this.#shadow, this.#description);
    heading.scope = 'row';
    this.element = element(
      'tr',
      '',
      heading,
      this.#allowed.element,
      this.#refused.element,
      element('td', 'trend', this.#sparkline.element),
      element('td', '', this.#fill.element),
    );
    this.element.addEventListener('click', onChoose);
  }

  update(limit: LimitStatus, store: StoreStatus, history: History, isChosen: boolean): void {
    const allowed = outcomeCounter('allowed', limit.name);
    const refused = outcomeCounter('refused', limit.name);
    this.#name.setAttribute('aria-pressed', String(isChosen));
    this.element.classList.toggle('chosen', isChosen);
    this.element.classList.toggle('shadow', limit.shadow);
    this.#shadow.hidden = !limit.shadow;
    setText(this.#description, describeLimit(limit));
    this.#allowed.update('Allowed', history.recent(allowed), limit.allowed);
    const refusedLabel = limit.shadow ? 'Would refuse' : 'Refused';
    this.#refused.update(refusedLabel, history.recent(refused), limit.refused);
    this.#sparkline.draw(
      history.times(SPARKLINE_SECONDS),
      history.rates(allowed, SPARKLINE_SECONDS),
      history.rates(refused, SPARKLINE_SECONDS),
    );
    this.#fill.update(limit, store, history);
  }
}
