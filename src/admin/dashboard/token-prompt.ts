import { byId, setText } from './dom.ts';
import { savedToken } from './saved-token.ts';

export class TokenPrompt {
  readonly #form = byId('token-prompt');
  readonly #input = byId<HTMLInputElement>('token');
  readonly #problem = byId('token-problem');
  readonly #forget = byId('forget-token');

  constructor(onToken: () => void) {
    this.#form.addEventListener('submit', (event) => {
      event.preventDefault();
      setText(this.#problem, '');
      savedToken.set(this.#input.value.trim());
      onToken();
    });
    this.#forget.addEventListener('click', () => {
      savedToken.forget();
      location.reload();
    });
  }

  show(): void {
    if (savedToken.get()) setText(this.#problem, 'The node did not accept that token.');
    savedToken.forget();
    this.#forget.hidden = true;
    this.#form.hidden = false;
    this.#input.focus();
    this.#input.select();
  }

  hide(): void {
    this.#form.hidden = true;
    this.#input.value = '';
    this.#forget.hidden = !savedToken.get();
  }
}
