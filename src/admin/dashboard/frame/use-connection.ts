import { useEffect, useState } from 'preact/hooks';
import { api } from '../api.ts';
import type { Status } from '../api-types.ts';
import { History } from '../history.ts';
import type { ApiError } from '../http.ts';
import { refresh } from '../refresh.ts';

export const POLL_MS = 1000;
const OVERDUE_MS = 1500;

export interface Connection {
  readonly state: 'connecting' | 'live' | 'silent' | 'lost' | 'forbidden' | 'locked';
  /** What the figures show, which stands still in a pause. */
  readonly status?: Status | undefined;
  /** What the warnings go by, which does not. */
  readonly latest?: Status | undefined;
  readonly reason?: string;
}

/** When this changes, so does much of what the node answers. */
const healthOf = ({ store, database }: Status): string => `${store.degraded} ${database.away}`;

/** Follows the node's status. It stops at a 401, until `attempt` changes. */
export function useConnection(isPaused: boolean, attempt: number): [Connection, History] {
  const [history] = useState(() => new History());
  const [connection, setConnection] = useState<Connection>({ state: 'connecting' });
  useEffect(() => {
    let isWanted = true;
    let timer: number | undefined;
    let health: string | undefined;
    const interrupt = (state: Connection['state'], reason?: string): void => {
      history.markBreak();
      health = state;
      setConnection((last) => (state === 'locked' ? { state } : { ...last, state, reason }));
    };
    const take = (latest: Status): void => {
      if (isPaused) history.markBreak();
      else history.add(latest);
      setConnection(({ status = latest }) => ({
        state: 'live',
        status: isPaused ? status : latest,
        latest,
      }));
      if (health !== undefined && health !== healthOf(latest)) refresh();
      health = healthOf(latest);
    };
    const noteSilence = (): void =>
      setConnection((last) => (last.state === 'live' ? { ...last, state: 'silent' } : last));
    const poll = async (): Promise<void> => {
      timer = setTimeout(noteSilence, OVERDUE_MS);
      const [result] = await Promise.allSettled([api.status()]);
      if (!isWanted) return;
      clearTimeout(timer);
      if (result.status === 'fulfilled') {
        take(result.value);
      } else {
        const { status, message } = result.reason as ApiError;
        if (status === 401) return interrupt('locked');
        interrupt(status === 403 ? 'forbidden' : 'lost', message);
      }
      timer = setTimeout(poll, POLL_MS);
    };
    void poll();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [isPaused, attempt]);
  return [connection, history];
}
