import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Status } from '../api-types.ts';
import { counted, duration } from '../format.ts';
import { linkTo } from '../hooks/use-route.ts';
import type { Tone } from '../parts/labels.tsx';
import { savedToken } from '../saved-token.ts';
import { type Page, TABS } from './pages.ts';
import type { Connection } from './use-connection.ts';

const STATES: Record<Connection['state'] | 'paused', [string, Tone?]> = {
  connecting: ['Connecting'],
  live: ['Live', 'good'],
  paused: ['Paused', 'warn'],
  silent: ['Not answering', 'warn'],
  lost: ['Disconnected', 'bad'],
  forbidden: ['No access', 'bad'],
  locked: ['Locked'],
};

function describeNode({ node, now }: Status): string {
  const workers = node.workers > 1 ? [counted(node.workers, 'worker')] : [];
  return [node.name, ...workers, `up ${duration(now - node.startedAt)}`].join(' · ');
}

function signOut(): void {
  savedToken.forget();
  location.reload();
}

interface Props {
  readonly connection: Connection;
  readonly page: Page;
  readonly isPaused: boolean;
  onPause(isPaused: boolean): void;
}

/** Says which node this is and whether the figures are live, and leads to each page. */
export function Masthead({ connection: { state, status }, page, isPaused, onPause }: Props): VNode {
  const [label, tone] = STATES[isPaused && state === 'live' ? 'paused' : state];
  const title = status ? `${page.title} · ${status.node.name} · Weirgate` : 'Weirgate';
  useEffect(() => {
    document.title = title;
  }, [title]);
  return (
    <header class="masthead">
      <h1>
        <img src="icon.svg" alt="" width="26" height="26" />
        Weirgate
      </h1>
      {status && (
        <nav class="tabs" aria-label="Pages">
          {TABS.map((each) => (
            <a
              key={each.path}
              href={linkTo(each.path)}
              aria-current={each.path === (page.tab ?? page.path) ? 'page' : undefined}
            >
              {each.title}
            </a>
          ))}
        </nav>
      )}
      <p id="node" class="muted">
        {status && describeNode(status)}
      </p>
      <p id="connection" class="state" role="status" data-tone={tone}>
        {label}
      </p>
      {status && (
        <button type="button" onClick={() => onPause(!isPaused)}>
          {isPaused ? 'Resume' : 'Pause'}
        </button>
      )}
      {status && savedToken.get() && (
        <button id="forget-token" type="button" onClick={signOut}>
          Forget token
        </button>
      )}
    </header>
  );
}
