import type { Balance } from './api-types.ts';
import { element, setText } from './dom.ts';
import { duration, exact } from './format.ts';
import { keyElement } from './key-text.ts';
import { Meter } from './meter.ts';

export interface BalanceActions {
  reset(row: BalanceRow): void;
  topUp(row: BalanceRow, tokens: number): void;
}

/** What one key has left of one limit, and the means to change it. */
export class BalanceRow {
  readonly #left = element('span', 'left');
  readonly #refill = element('small');
  readonly #meter = new Meter();
  readonly element: HTMLElement;

  /** Without Redis a node knows only its own share, and changes nothing. */
  constructor(
    readonly balance: Balance,
    degraded: boolean,
    actions: BalanceActions,
  ) {
    const { limit, key, plan, slots, unlimited } = balance;
    const name = element('strong', '', limit, plan ? element('span', 'tag', plan) : '');
    const footer = element('div', 'spread', this.#refill);
    if (!slots) footer.append(this.#controls(actions));
    this.element = element('li', '', element('div', 'spread', name, this.#left), keyElement(key));
    if (!unlimited) this.element.append(this.#meter.element, degraded ? '' : footer);
    this.show(balance);
  }

  show({ slots, remaining, capacity, resetMs }: Balance): void {
    if (remaining === null || capacity === null) {
      setText(this.#left, 'Unlimited');
      return;
    }
    setText(this.#left, `${exact(remaining)} of ${exact(capacity)} left`);
    this.#meter.set(capacity > 0 ? remaining / capacity : 0);
    if (slots) setText(this.#refill, 'Slots are freed as requests end');
    else setText(this.#refill, resetMs > 0 ? `Full in ${duration(resetMs)}` : 'Nothing used');
  }

  #controls(actions: BalanceActions): HTMLElement {
    const tokens = Object.assign(element('input'), {
      type: 'number',
      min: '1',
      required: true,
      placeholder: 'Tokens',
    });
    tokens.setAttribute('aria-label', `Tokens to add to ${this.balance.limit}`);
    const reset = Object.assign(element('button', '', 'Reset'), { type: 'button' });
    reset.addEventListener('click', () => actions.reset(this));
    const form = element('form', 'actions', tokens, element('button', '', 'Top up'), reset);
    form.addEventListener('submit', (event) => {
      event.preventDefault();
      actions.topUp(this, tokens.valueAsNumber);
      // So that a double click adds them once.
      form.reset();
    });
    return form;
  }
}
