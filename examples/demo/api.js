// The demo's API. Like a real backend, it has a fixed number of workers, and reports wait for one in order of arrival.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

export const WORKERS = 20;
export const REPORT_MS = 100;

/** Gives its URL. */
export async function startApi() {
  const workers = Array.from({ length: WORKERS }, () => Promise.resolve());
  const makeReport = () => {
    const done = workers.shift().then(() => sleep(REPORT_MS));
    workers.push(done);
    return done;
  };
  const server = createServer(async (request, response) => {
    if (request.url.startsWith('/reports')) await makeReport();
    response.setHeader('content-type', 'application/json');
    response.end(JSON.stringify({ hello: 'world', path: request.url }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}
