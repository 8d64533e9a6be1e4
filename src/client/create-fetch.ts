import { Call } from './call.ts';
import { readQuota } from './headers.ts';
import { Lanes } from './lanes.ts';
import { type FetchOptions, settingsOf } from './options.ts';
import { Retries } from './retries.ts';

/** A fetch that retries with backoff and jitter, and paces itself by what the server says. */
export function createFetch(options: FetchOptions = {}): typeof fetch {
  const settings = settingsOf(options);
  const lanes = new Lanes(settings);
  return async (input, init) => {
    const call = new Call(input, init);
    const key = settings.key?.(call.withoutBody());
    const lane = lanes.get(key == null ? call.origin : `${call.origin} ${key}`);
    const order = lane.begin();
    let retries: Retries | undefined;
    try {
      for (;;) {
        call.signal?.throwIfAborted();
        const turn = lane.turnFor(order, call.signal);
        const flight = turn instanceof Promise ? await turn : turn;
        let response: Response;
        try {
          response = await call.send(settings.fetch ?? fetch);
        } catch (error) {
          lane.failed();
          retries ??= new Retries(call, lane, settings);
          if (await retries.afterError(error)) continue;
          throw error;
        }
        if (response.status !== 429 && response.status !== 503) {
          const quota = readQuota(response.headers, settings.resetUnitMs);
          lane.admitted(flight, quota && !call.strayed(response) ? quota : undefined);
          return response;
        }
        retries ??= new Retries(call, lane, settings);
        if (!(await retries.afterResponse(flight, response))) return response;
      }
    } finally {
      lane.end();
    }
  };
}
