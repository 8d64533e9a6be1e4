import { useRef, useState } from 'preact/hooks';

export interface Action {
  readonly isBusy: boolean;
  readonly problem: string;
  /** Does nothing while the last one runs, so a double click acts once. */
  run(act: () => Promise<unknown>): Promise<void>;
}

export function useAction(): Action {
  const isRunning = useRef(false);
  const [state, setState] = useState({ isBusy: false, problem: '' });
  const run = async (act: () => Promise<unknown>): Promise<void> => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true, problem: '' });
    const problem = await act().then(
      () => '',
      (error: Error) => error.message,
    );
    isRunning.current = false;
    setState({ isBusy: false, problem });
  };
  return { ...state, run };
}
