// This folder is for programs that call somebody else's API. `createFetch` paces their calls to the
// server's limits and retries those that are refused. It uses nothing of Node, so it runs in browsers.

import { Call } from './call.ts';
import { GlobalFetch } from './global-fetch.ts';
import { readQuota } from './headers.ts';
import { holdingBody } from './held-body.ts';
import { Lanes } from './lanes.ts';
import { localRefusal } from './local-refusal.ts';
import { type FetchOptions, settingsOf } from './options.ts';
import { Retries } from './retries.ts';
import { setbackOf } from './setback.ts';
import type { Ticket } from './ticket.ts';

/** A fetch that retries with backoff and jitter, and paces itself by what the server says. */
export function createFetch(options: FetchOptions = {}): typeof fetch {
  const settings = settingsOf(options);
  const lanes = new Lanes(settings);
  const client: typeof fetch = async (input, init) => {
    if (globalFetch.isSending) return globalFetch.send(input, init);
    const call = new Call(input, init);
    const key = settings.key?.(call.withoutBody()) ?? undefined;
    // As text, every promise would be the same key.
    if (typeof key === 'object') throw new TypeError('key must give a string, and cannot be async');
    const lane = lanes.get(call.origin, key);
    const ticket = lane.begin(call);
    let retries: Retries | undefined;
    try {
      for (;;) {
        call.signal?.throwIfAborted();
        const turn = lane.turnFor(ticket);
        const closedMs = turn instanceof Promise ? await turn : turn;
        if (closedMs > 0) return localRefusal(call.url, closedMs);
        let response: Response;
        try {
          response = await call.send(settings.fetch ?? globalFetch.send);
        } catch (error) {
          lane.failed(ticket);
          retries ??= new Retries(ticket, lane, settings);
          if (await retries.afterError(error)) continue;
          throw error;
        }
        const setback = setbackOf(response, settings);
        if (setback === undefined) {
          const quota = readQuota(response.headers, settings.resetUnitMs);
          lane.admitted(ticket, quota && !call.strayed(response) ? quota : undefined, response.ok);
          return handOver(response, ticket);
        }
        retries ??= new Retries(ticket, lane, settings);
        if (!(await retries.afterResponse(response, setback))) return handOver(response, ticket);
      }
    } finally {
      ticket.free?.();
      lane.end();
    }
  };
  const globalFetch = new GlobalFetch(client);
  return client;
}

/** Leaves the call's slot, if it has one, to the body of its response. */
function handOver(response: Response, ticket: Ticket): Response {
  const held = ticket.free ? holdingBody(response, ticket.free) : response;
  ticket.free = undefined;
  return held;
}
