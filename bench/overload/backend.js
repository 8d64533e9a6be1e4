// Usage: backend.js PORT WORKERS. Each request takes a worker for the milliseconds in its path, or waits for one.
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';

const [port, workers] = process.argv.slice(2).map(Number);
const queue = [];
let busy = 0;

async function work() {
  busy++;
  for (let job = queue.shift(); job; job = queue.shift()) {
    const start = performance.now();
    await sleep(Number(job.req.url.slice(1)));
    job.end(`${performance.now() - start}`);
  }
  busy--;
}

createServer({ keepAliveTimeout: 600_000 }, (_, response) => {
  queue.push(response);
  if (busy < workers) work();
}).listen({ port, host: '127.0.0.1', backlog: 4096 });
