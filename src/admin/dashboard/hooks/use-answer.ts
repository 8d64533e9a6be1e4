// Every page reads the node through this hook, so all of them follow changes in the same way.

import { useEffect, useState } from 'preact/hooks';
import type { ApiError } from '../http.ts';
import { onRefresh } from '../refresh.ts';
import { useNode } from './use-node.ts';

const EVERY_MS = 2000;
/** A costly question is asked less often, so that an open tab cannot keep a node busy. */
const REST_PER_MS_TAKEN = 3;

export interface Answer<Value> {
  /** The last answer to this question, which outlasts a failure to get the next. */
  readonly value?: Value | undefined;
  readonly error?: ApiError | undefined;
  /** The last answer to any question, for controls that must stay while a new one is asked. */
  readonly latest?: Value | undefined;
}

interface Pace {
  readonly everyMs?: number;
  /** Set for a warning, which must stay true while the figures are paused. */
  readonly ignoresPause?: boolean;
}

/** Asks when `question` changes, after any change made here, and again a while after each answer. */
export function useAnswer<Value>(
  ask: () => Promise<Value>,
  question: unknown,
  { everyMs = EVERY_MS, ignoresPause = false }: Pace = {},
): Answer<Value> {
  const id = JSON.stringify([question]);
  const isPaused = useNode().isPaused && !ignoresPause;
  const [result, setResult] = useState<Answer<Value> & { id?: string }>({});
  const [round, setRound] = useState(0);
  useEffect(() => onRefresh(() => setRound((last) => last + 1)), []);
  useEffect(() => {
    let isWanted = true;
    let timer: number | undefined;
    const poll = async (): Promise<void> => {
      const askedAt = performance.now();
      const [settled] = await Promise.allSettled([ask()]);
      if (!isWanted) return;
      if (settled.status === 'rejected') {
        const error: ApiError = settled.reason;
        setResult((last) => ({
          ...last,
          id,
          value: last.id === id ? last.value : undefined,
          error,
        }));
        // This goes on through a pause, or the error would outlast its cause.
        timer = setTimeout(poll, everyMs);
        return;
      }
      setResult({ id, value: settled.value, latest: settled.value });
      const restMs = REST_PER_MS_TAKEN * (performance.now() - askedAt);
      if (!isPaused) timer = setTimeout(poll, Math.max(everyMs, restMs));
    };
    void poll();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [id, round, everyMs, isPaused]);
  return result.id === id ? result : { latest: result.latest };
}
