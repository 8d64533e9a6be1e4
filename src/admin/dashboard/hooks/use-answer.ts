import { useEffect, useState } from 'preact/hooks';
import type { ApiError } from '../http.ts';

interface Result<Value> {
  /** The last answer to this question, which outlasts a failure to get the next. */
  readonly value?: Value | undefined;
  readonly error?: ApiError;
}

interface Renewal {
  /** Asks again this long after each answer, so that calls to a slow node never pile up. */
  readonly everyMs?: number | undefined;
  /** Asks again when this changes. */
  readonly version?: number;
}

export interface Answer<Value> extends Result<Value> {
  refresh(): void;
}

/** Asks whenever `question` changes, and drops answers to earlier ones. */
export function useAnswer<Value>(
  ask: () => Promise<Value>,
  question: unknown,
  { everyMs, version }: Renewal = {},
): Answer<Value> {
  const id = JSON.stringify([question]);
  const [result, setResult] = useState<Result<Value> & { id?: string }>({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let isWanted = true;
    let timer: number | undefined;
    const poll = async (): Promise<void> => {
      const [settled] = await Promise.allSettled([ask()]);
      if (!isWanted) return;
      if (everyMs !== undefined) timer = setTimeout(poll, everyMs);
      setResult((last) =>
        settled.status === 'fulfilled'
          ? { id, value: settled.value }
          : { id, value: last.id === id ? last.value : undefined, error: settled.reason },
      );
    };
    void poll();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [id, round, everyMs, version]);
  return { ...(result.id === id && result), refresh: () => setRound((last) => last + 1) };
}
