import type { LimitStatus, Status } from './api-types.ts';
import { byId, setText } from './dom.ts';
import { percent, perSecond, total } from './format.ts';
import { type Counter, type History, outcomeCounter, sum } from './history.ts';
import { TimeChart } from './time-chart.ts';

/** Allowed and refused over time, for all requests or for the chosen limit. */
export class TrafficPanel {
  readonly #chart = new TimeChart(
    byId('traffic-chart'),
    [
      { label: 'allowed', colour: '--allowed' },
      { label: 'refused', colour: '--refused' },
    ],
    perSecond,
  );

  constructor(onShowAll: () => void) {
    byId('show-all').addEventListener('click', onShowAll);
  }

  update(status: Status, history: History, limit: LimitStatus | undefined): void {
    const totals = limit ?? status.requests;
    const allowed = outcomeCounter('allowed', limit?.name);
    const refused = outcomeCounter('refused', limit?.name);
    const decided: Counter = (sample) => (allowed(sample) ?? 0) + (refused(sample) ?? 0);

    setText(byId('traffic-title'), limit ? `Limit ${limit.name}` : 'All requests');
    byId('show-all').hidden = !limit;
    setText(byId('refused-label'), limit?.shadow ? 'Would refuse' : 'Refused');
    setText(byId('allowed-rate'), perSecond(history.recent(allowed)));
    setText(byId('refused-rate'), perSecond(history.recent(refused)));
    setText(byId('allowed-total'), `${total(totals.allowed)} since start`);
    setText(byId('refused-total'), `${total(totals.refused)} since start`);
    setText(byId('refused-share'), percent(history.recent(refused, decided)));

    const lines = [history.rates(allowed), history.rates(refused)];
    this.#chart.draw(history.times(), ...lines);
    const quiet =
      totals.allowed + totals.refused === 0 ? 'No requests yet' : 'Waiting for requests';
    setText(byId('no-traffic'), sum(lines.flat()) === 0 ? quiet : '');
  }
}
