import type { StoreStatus } from './api-types.ts';
import { byId, setState, setText } from './dom.ts';
import { brief, exact, milliseconds, perSecond, total } from './format.ts';
import type { Counter, History } from './history.ts';
import { TimeChart } from './time-chart.ts';

const DEGRADED =
  'Redis is not answering. Until it does, this node decides alone, as store.onFailure says, ' +
  'and the balances shown are not the fleet’s.';

const calls: Counter = ({ status }) => status.store.calls;
const callMs: Counter = ({ status }) => status.store.callSeconds * 1000;
const errors: Counter = ({ status }) => status.store.errors;

export class StorePanel {
  readonly #chart = new TimeChart(
    byId('store-chart'),
    [{ label: 'mean', colour: '--latency' }],
    milliseconds,
  );

  update(store: StoreStatus, history: History): void {
    const isRedis = store.kind === 'redis';
    setText(byId('store-title'), isRedis ? 'Redis' : 'Memory store');
    setText(byId('store-banner'), store.degraded ? DEGRADED : '');
    byId('memory-note').hidden = isRedis;
    byId('redis-health').hidden = !isRedis;
    byId('store-state').hidden = !isRedis;
    if (!isRedis) return;

    const errorRate = history.recent(errors);
    if (store.degraded) setState(byId('store-state'), 'Degraded', 'bad');
    else if (errorRate) setState(byId('store-state'), 'Some errors', 'warn');
    else setState(byId('store-state'), 'Healthy', 'good');
    setText(byId('store-latency'), milliseconds(history.recent(callMs, calls)));
    setText(byId('store-calls'), `${brief(history.recent(calls) ?? 0)} calls/s`);
    setText(byId('store-errors'), perSecond(errorRate));
    setText(byId('store-errors-total'), `${total(store.errors)} since start`);
    setText(byId('store-nodes'), exact(store.nodes));
    setText(byId('store-nodes-note'), store.degraded ? 'when last seen' : 'in the fleet');
    this.#chart.draw(history.times(), history.ratios(callMs, calls));
  }
}
