import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:http';
import { AT_ONCE, PER_SECOND } from './contestants.js';

/** Somebody else's API. It answers every call, and counts those beyond its own bucket or slots. */
export async function startVendor(answerMs) {
  const vendor = Object.assign(new EventEmitter(), { arrivals: [], excess: 0 });
  let [open, tokens] = [0, PER_SECOND];
  const server = createServer((request, response) => {
    if (request.url === '/warm') return response.end();
    const now = performance.now();
    const idleMs = now - (vendor.arrivals.at(-1) ?? now);
    tokens = Math.min(PER_SECOND, tokens + (idleMs * PER_SECOND) / 1000);
    if (++open > AT_ONCE || tokens < 1) vendor.excess++;
    else tokens--;
    vendor.arrivals.push(now);
    vendor.emit(request.url);
    setTimeout(() => {
      open--;
      response.end('done');
    }, answerMs);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(vendor, {
    url: `http://127.0.0.1:${server.address().port}`,
    stop: () => server.close().closeAllConnections(),
  });
}
