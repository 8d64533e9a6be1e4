import type { VNode } from 'preact';
import { timeOfDay } from '../format.ts';
import type { Connection } from './use-connection.ts';

const DEGRADED =
  'Redis is not answering. Until it does, this node follows store.onFailure, and its balances are not the fleet’s.';

function troubleOf({ state, status, reason = '' }: Connection): string {
  const age = status ? ` The figures are from ${timeOfDay(status.now)}.` : '';
  if (state === 'silent') return `The node is not answering.${age}`;
  if (state === 'lost') return `${reason} Trying again.${age}`;
  return reason;
}

/** It stays on screen, wherever the page is scrolled to. */
export function ConnectionBanner({ connection }: { connection: Connection }): VNode {
  const trouble = troubleOf(connection);
  return (
    <p id="banner" class="banner" role="alert" data-tone={trouble ? 'bad' : 'warn'}>
      {trouble || (connection.status?.store.degraded && DEGRADED)}
    </p>
  );
}

export function ReloadBanner({ error }: { error: string | null }): VNode | null {
  if (error === null) return null;
  return (
    <div id="reload-error" class="banner" role="alert" data-tone="bad">
      The last edit of the policy has errors, so this node still runs the one before.
      <pre>{error}</pre>
    </div>
  );
}
