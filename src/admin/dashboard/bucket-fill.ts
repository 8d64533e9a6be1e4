import type { LimitStatus, StoreStatus } from './api-types.ts';
import { element, setText } from './dom.ts';
import { counted, percent } from './format.ts';
import { type History, sum } from './history.ts';
import { Meter } from './meter.ts';
import { scopeName, scopeOf } from './scope.ts';

const WINDOW_SECONDS = 60;
const BANDS = ['nothing', ...Array.from({ length: 10 }, (_, i) => `${i * 10}–${i * 10 + 10}%`)];

/** The level of a global limit's one bucket, or a histogram of what requests left in theirs. */
export class BucketFill {
  readonly #bars = BANDS.map(() => element('span'));
  readonly #histogram = element('span', 'histogram', ...this.#bars);
  readonly #meter = new Meter();
  readonly #figure = element('span');
  readonly #note = element('small');
  readonly element = element(
    'div',
    'fill',
    this.#histogram,
    this.#meter.element,
    element('span', '', this.#figure, this.#note),
  );

  update(limit: LimitStatus, store: StoreStatus, history: History): void {
    const { name, globalFill } = limit;
    this.#histogram.hidden = globalFill !== null;
    this.#meter.element.hidden = globalFill === null;
    if (globalFill !== null) {
      this.#meter.set(globalFill);
      this.#label(`${percent(globalFill)} left`, `now, ${scopeName(scopeOf(store)).toLowerCase()}`);
      return;
    }
    const recent = BANDS.map((_, band) =>
      history.rise(({ limits }) => limits.get(name)?.fill[band], WINDOW_SECONDS),
    );
    const isQuiet = sum(recent) === 0;
    this.#drawHistogram(isQuiet ? limit.fill : recent, isQuiet ? 'since start' : 'last minute');
  }

  #drawHistogram(counts: readonly number[], period: string): void {
    const most = Math.max(1, ...counts);
    for (const [band, bar] of this.#bars.entries()) {
      const count = counts[band] ?? 0;
      bar.style.height = count > 0 ? `max(3px, ${(count / most) * 100}%)` : '';
      bar.classList.toggle('none', count === 0);
      bar.title = `${counted(count, 'request')} with ${BANDS[band]} left`;
    }
    const requests = sum(counts);
    if (requests === 0) this.#label('', 'no requests yet');
    else this.#label(`empty for ${percent((counts[0] ?? 0) / requests)}`, period);
  }

  #label(figure: string, note: string): void {
    setText(this.#figure, figure);
    setText(this.#note, note);
  }
}
