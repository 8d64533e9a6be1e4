import { useEffect, useState } from 'preact/hooks';
import { api } from '../api.ts';
import type { Status } from '../api-types.ts';
import { History } from '../history.ts';
import type { ApiError } from '../http.ts';

export const POLL_MS = 1000;
const OVERDUE_MS = 1500;

export interface Connection {
  readonly state: 'connecting' | 'live' | 'paused' | 'silent' | 'lost' | 'forbidden' | 'locked';
  readonly status?: Status | undefined;
  readonly reason?: string;
}

/** Follows the node's status. It stops at a 401, until `attempt` changes. */
export function useConnection(isPaused: boolean, attempt: number): [Connection, History] {
  const [history] = useState(() => new History());
  const [connection, setConnection] = useState<Connection>({ state: 'connecting' });
  useEffect(() => {
    let isWanted = true;
    let timer: number | undefined;
    const interrupt = (state: Connection['state'], reason?: string): void => {
      history.markBreak();
      setConnection(({ status }) => ({
        state,
        reason,
        status: state === 'locked' ? undefined : status,
      }));
    };
    const noteSilence = (): void =>
      setConnection((last) =>
        /^(live|paused)$/.test(last.state) ? { ...last, state: 'silent' } : last,
      );
    const poll = async (): Promise<void> => {
      timer = setTimeout(noteSilence, OVERDUE_MS);
      const [result] = await Promise.allSettled([api.status()]);
      if (!isWanted) return;
      clearTimeout(timer);
      if (result.status === 'fulfilled') {
        history.add(result.value);
        setConnection({ state: 'live', status: result.value });
      } else {
        const { status, message } = result.reason as ApiError;
        if (status === 401) return interrupt('locked');
        interrupt(status === 403 ? 'forbidden' : 'lost', message);
      }
      timer = setTimeout(poll, POLL_MS);
    };
    if (isPaused) interrupt('paused');
    else void poll();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [isPaused, attempt]);
  return [connection, history];
}
