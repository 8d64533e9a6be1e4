import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { NodeContext } from '../hooks/use-node.ts';
import { useRoute } from '../hooks/use-route.ts';
import { DialogHost } from '../parts/dialog-host.tsx';
import { UndeliveredNotice } from '../webhooks/undelivered-notice.tsx';
import { ConnectionBanner, NoDatabaseBanner, ReloadBanner } from './banners.tsx';
import { Masthead } from './masthead.tsx';
import { pageAt } from './pages.ts';
import { TokenPrompt } from './token-prompt.tsx';
import { useConnection } from './use-connection.ts';
import { useKeptFocus } from './use-kept-focus.ts';

export function App(): VNode {
  const [isPaused, setPaused] = useState(false);
  const [attempt, setAttempt] = useState(0);
  const [connection, history] = useConnection(isPaused, attempt);
  const { state, status, latest } = connection;
  const main = useKeptFocus();
  const hasDatabase = status?.database.kind !== 'none';
  const route = useRoute();
  const page = pageAt(route.page);
  return (
    <>
      <Masthead connection={connection} page={page} isPaused={isPaused} onPause={setPaused} />
      <ConnectionBanner connection={connection} />
      <main ref={main} class={state === 'live' ? '' : 'stale'}>
        {state === 'locked' && (
          <TokenPrompt rejection={connection} onToken={() => setAttempt(attempt + 1)} />
        )}
        {status && (
          <NodeContext.Provider value={{ status, history, isPaused }}>
            <ReloadBanner error={latest?.reloadError ?? null} />
            {!hasDatabase && page.needsDatabase && <NoDatabaseBanner />}
            {hasDatabase && page.path !== 'webhooks' && <UndeliveredNotice />}
            <DialogHost key={page.tab ? `${page.path} ${route.query.name}` : page.path}>
              <page.View route={route} />
            </DialogHost>
          </NodeContext.Provider>
        )}
      </main>
    </>
  );
}
