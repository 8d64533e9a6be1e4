import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { NodeContext } from '../hooks/use-node.ts';
import { useRoute } from '../hooks/use-route.ts';
import { ConnectionBanner, NoDatabaseBanner, ReloadBanner } from './banners.tsx';
import { Masthead } from './masthead.tsx';
import { pageAt } from './pages.ts';
import { TokenPrompt } from './token-prompt.tsx';
import { POLL_MS, useConnection } from './use-connection.ts';

export function App(): VNode {
  const [isPaused, setPaused] = useState(false);
  const [attempt, setAttempt] = useState(0);
  const [connection, history] = useConnection(isPaused, attempt);
  const { state, status } = connection;
  const route = useRoute();
  const page = pageAt(route.page);
  return (
    <>
      <Masthead connection={connection} page={page} isPaused={isPaused} onPause={setPaused} />
      <ConnectionBanner connection={connection} />
      <main class={state === 'live' || state === 'paused' ? '' : 'stale'}>
        {state === 'locked' && (
          <TokenPrompt rejection={connection} onToken={() => setAttempt(attempt + 1)} />
        )}
        {status && (
          <NodeContext.Provider
            value={{ status, history, everyMs: isPaused ? undefined : POLL_MS }}
          >
            <ReloadBanner error={status.reloadError} />
            {status.database.kind === 'none' && page.needsDatabase && <NoDatabaseBanner />}
            <page.View route={route} />
          </NodeContext.Provider>
        )}
      </main>
    </>
  );
}
