import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { OTHERS, output } from '../lib/processes.js';
import { scratchFolder } from '../lib/scratch.js';

const PER_SECOND = 5000;
const CLIENTS = 50;
const [WARM_UP_S, TIMED_S] = [2, 5];

/** The p99 in milliseconds, at an even 5,000 requests a second. */
export async function pacedP99(url, headers) {
  const log = join(scratchFolder(), 'log');
  const count = PER_SECOND * (WARM_UP_S + TIMED_S);
  // Clients that started together would send together.
  const pace = ['-c', CLIENTS, '-r', 1, '--rate-period', '1ms', '--rps', PER_SECOND / CLIENTS];
  const flags = [
    '--h1',
    ...pace,
    '-n',
    count,
    '--log-file',
    log,
    ...headers.flatMap((each) => ['-H', each]),
  ];
  assert.match(await output(OTHERS, 'h2load', ...flags, url), new RegExp(`${count} 2xx`));
  const rows = readFileSync(log, 'utf8')
    .trim()
    .split('\n')
    .slice(PER_SECOND * WARM_UP_S);
  const latencies = Float64Array.from(rows, (row) => row.split('\t')[2] / 1000).sort();
  return latencies[Math.floor(latencies.length * 0.99)];
}
