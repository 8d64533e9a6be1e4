import { readFileSync } from 'node:fs';
import { createLimiter } from 'weirgate';
import { ExactModel } from '../../test/support/exact-model.js';
import { table, target } from '../lib/report.js';

const CASES = [
  ...['token-bucket', 'fixed-window', 'sliding-log', 'sliding-window'].map((algorithm) => ({
    options: { rate: '5/10s', algorithm },
    numbers: { algorithm, count: 5, period: 10e6, capacity: 5, queue: 0 },
  })),
  {
    options: { rate: '20/min', burst: 5 },
    numbers: { algorithm: 'token-bucket', count: 20, period: 60e6, capacity: 5, queue: 0 },
  },
];

/** The addresses and times of a log in the common or combined format, in time order. */
function readLog(file) {
  const lines = readFileSync(file, 'utf8').matchAll(/^(\S+) .*?\[(\d+)\/(\w+)\/(\d+):(.+?)\]/gm);
  return [...lines]
    .map(([, key, day, month, year, time]) => ({
      key,
      at: Date.parse(`${day} ${month} ${year} ${time}`),
    }))
    .sort((a, b) => a.at - b.at);
}

function replay(requests, { options, numbers }) {
  let now;
  const limiter = createLimiter({ ...options, clock: () => now });
  const models = new Map();
  const counts = { admitted: 0, wrong: 0 };
  for (const { key, at } of requests) {
    now = at;
    if (!models.has(key)) models.set(key, new ExactModel(numbers));
    const { allowed } = limiter.consume(key);
    if (allowed) counts.admitted++;
    if (allowed !== models.get(key).consume(BigInt(at) * 1000n, 1n).allowed) counts.wrong++;
  }
  return counts;
}

export function run({ 'web-log': file }) {
  if (file === undefined) {
    console.log('\nNo traffic was replayed: give an access log with --web-log FILE.');
    return;
  }
  const requests = readLog(file);
  const results = CASES.map((each) => ({ ...each, ...replay(requests, each) }));
  table(
    `Admitted of ${requests.length} logged requests, by address`,
    ['Limit', 'Admitted'],
    results.map(({ options, admitted }) => [JSON.stringify(options), `${admitted}`]),
  );
  const wrong = results.reduce((sum, result) => sum + result.wrong, 0);
  target('decisions that differ from exact fractions', wrong, { atMost: 0 });
}
