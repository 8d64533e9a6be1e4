// Usage: crowd.js CONTESTANT URL CALLS. Starts all of the calls at once.
import { subscribe } from 'node:diagnostics_channel';
import { contestants } from './contestants.js';

const [name, url, calls] = process.argv.slice(2);
let refusals = 0;
for (const channel of ['undici:request:headers', 'http.client.response.finish']) {
  subscribe(channel, ({ response }) => {
    if (response.statusCode === 429) refusals++;
  });
}
const call = contestants[name]();
const began = performance.now();
const statuses = await Promise.all(Array.from({ length: calls }, () => call(url).catch(() => 0)));
const seconds = (performance.now() - began) / 1000;
console.log(
  JSON.stringify({ succeeded: statuses.filter((s) => s === 200).length, seconds, refusals }),
);
process.exit();
