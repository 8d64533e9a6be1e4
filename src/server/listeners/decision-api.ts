import type { DecisionApiSettings } from '../../config/config.ts';
import { DecisionApi } from '../../fronts/decision-api/decision-api.ts';
import type { EdgeSettings } from '../../transport/edge/edge.ts';
import { HttpServer } from '../../transport/server.ts';
import type { Listener, Shared } from './listener.ts';

const edgeOf = (settings?: DecisionApiSettings): EdgeSettings => ({
  tls: settings?.tls && [settings.tls],
});

/** The policy's `decisionApi`. */
export function decisionApiListener(
  { policy, store, observer, budgets }: Shared,
  settings: DecisionApiSettings,
): Listener {
  const front = new DecisionApi(policy, store, observer);
  const server = new HttpServer(edgeOf(settings), front.handle.bind(front), observer, budgets);
  return {
    name: 'decisionApi',
    listen: () => server.listen(settings.listen),
    usePolicy(next) {
      server.useEdge(edgeOf(next.decisionApi));
      front.usePolicy(next);
    },
    retire: () => server.retire(),
    drain: (timeoutMs) => server.drain(timeoutMs),
    close: () => front.close(),
  };
}
