import type { VNode } from 'preact';
import { timeOfDay } from '../format.ts';
import type { Connection } from './use-connection.ts';

const DEGRADED =
  'Redis is not answering. Until it does, this node follows store.onFailure, and its balances are not the fleet’s.';

const DATABASE_AWAY =
  'The database is not answering. Known keys work and usage is counted, but customers cannot be changed.';

function troubleOf({ state, status, reason = '' }: Connection): string {
  const age = status ? ` The figures are from ${timeOfDay(status.now)}.` : '';
  if (state === 'silent') return `The node is not answering.${age}`;
  if (state === 'lost') return `${reason} Trying again.${age}`;
  return reason;
}

/** It stays on screen, wherever the page is scrolled to. */
export function ConnectionBanner({ connection }: { connection: Connection }): VNode {
  const trouble = troubleOf(connection);
  const { store, database } = connection.latest ?? {};
  const warnings = [store?.degraded && DEGRADED, database?.away && DATABASE_AWAY];
  return (
    <p id="banner" class="banner" role="alert" data-tone={trouble ? 'bad' : 'warn'}>
      {trouble || warnings.filter(Boolean).join(' ')}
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

export function NoDatabaseBanner(): VNode {
  return (
    <p id="no-database" class="banner" data-tone="warn">
      This fleet has no database, so it keeps no usage and only the policy file has customers. Add{' '}
      <code>database: postgres://…</code> to the policy, and restart.
    </p>
  );
}
