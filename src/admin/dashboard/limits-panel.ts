import type { LimitStatus, Status } from './api-types.ts';
import { byId, setText } from './dom.ts';
import { type History, outcomeCounter } from './history.ts';
import { describeLimit, LimitRow } from './limit-row.ts';
import { LiveList } from './live-list.ts';
import { SPARKLINE_SECONDS } from './sparkline.ts';

/** Up to this many need no filter or sorting. */
const FEW = 6;

export class LimitsPanel {
  readonly #filter = byId<HTMLInputElement>('limit-filter');
  readonly #order = byId<HTMLSelectElement>('limit-order');
  readonly #rows: LiveList<LimitStatus, LimitRow>;

  constructor(onChoose: (name: string) => void, onViewChange: () => void) {
    this.#rows = new LiveList(
      byId('limit-rows'),
      ({ name }) => name,
      ({ name }) => new LimitRow(name, () => onChoose(name)),
    );
    this.#filter.addEventListener('input', onViewChange);
    this.#order.addEventListener('change', onViewChange);
  }

  update({ limits, store }: Status, history: History, chosen: LimitStatus | undefined): void {
    const filter = this.#filter.value.trim().toLowerCase();
    const shown = limits.filter((limit) =>
      `${limit.name} ${describeLimit(limit)}`.toLowerCase().includes(filter),
    );
    this.#rows.show(this.#sorted(shown, history), (row, limit) =>
      row.update(limit, store, history, limit === chosen),
    );
    this.#filter.hidden = limits.length <= FEW && filter === '';
    this.#filter.placeholder = `Filter ${limits.length} limits`;
    this.#order.hidden = this.#filter.hidden;
    const none = limits.length === 0 ? 'The policy has no limits.' : 'No limit matches the filter.';
    setText(byId('no-limits'), shown.length === 0 ? none : '');
  }

  #sorted(limits: LimitStatus[], history: History): LimitStatus[] {
    const outcome = this.#order.value;
    if (outcome !== 'allowed' && outcome !== 'refused') return limits;
    return limits
      .map((limit) => ({
        limit,
        recent: history.rise(outcomeCounter(outcome, limit.name), SPARKLINE_SECONDS),
      }))
      .sort((a, b) => b.recent - a.recent || b.limit[outcome] - a.limit[outcome])
      .map(({ limit }) => limit);
  }
}
