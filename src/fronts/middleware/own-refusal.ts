// Tells an `onRefusal` that answers from one that only logs.

import type { ServerResponse } from 'node:http';
import { afterCall } from './node-http.ts';

/** These may return before they have written anything. The first two are Express's. */
const ANSWERS_LATER = ['render', 'sendFile', 'end'] as const;

/** Gives a function that says whether an answer has been begun since. */
export function watchForAnswer(response: ServerResponse): () => boolean {
  let isBegun = false;
  const begin = (): void => {
    isBegun = true;
  };
  for (const verb of ANSWERS_LATER)
    if (verb in response)
      afterCall(response as unknown as Record<typeof verb, () => void>, verb, begin);
  response.once('pipe', begin);
  return () => isBegun || response.headersSent;
}

/** An answer from a callback would now throw where nothing catches it, and end the process. */
export function ignoreLateAnswer(response: ServerResponse): void {
  if (!response.headersSent) return;
  const ignore = (): ServerResponse => response;
  Object.assign(response, { setHeader: ignore, removeHeader: ignore, writeHead: ignore });
  response.on('error', ignore);
}
