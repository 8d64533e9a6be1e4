import { writeFileSync } from 'node:fs';
import { seededRandom } from '../../test/support/random.js';
import { benchFile } from '../lib/processes.js';
import { format, table } from '../lib/report.js';
import { chartOf } from './chart.js';
import { contend, VARIANTS } from './contention.js';
import { CLIENTS, RATE, stampede } from './herd.js';

const COUNTS = Array.from({ length: 19 }, (_, i) => 10 * (i + 1));
const RUNS = 100;

function meanOf(variant, count, random) {
  const runs = Array.from({ length: RUNS }, () => contend(variant, count, random));
  const mean = (key) => runs.reduce((sum, run) => sum + run[key], 0) / RUNS;
  return { count, calls: mean('calls'), time: mean('time') };
}

const against = (value, plain) => `${format(Math.round((value / plain - 1) * 100))}%`;

export async function run() {
  const random = seededRandom(1);
  const curves = VARIANTS.map((variant) => COUNTS.map((count) => meanOf(variant, count, random)));
  const atHundred = curves.map((curve) => curve.find(({ count }) => count === 100));
  table(
    '100 clients that contend for one row',
    ['', 'Calls', 'Time, ms', 'Time against exponential'],
    atHundred.map(({ calls, time }, i) => [
      VARIANTS[i],
      calls,
      time,
      against(time, atHundred[1].time),
    ]),
  );
  writeFileSync(benchFile('../docs/images/backoff.svg'), chartOf(VARIANTS, curves));

  const rows = [];
  for (const variant of VARIANTS) {
    const [bare, told] = [
      await stampede(variant, false, random),
      await stampede(variant, true, random),
    ];
    rows.push([variant, bare.calls, bare.seconds, told.calls, told.seconds]);
  }
  table(
    `A herd of ${CLIENTS} clients at ${RATE}`,
    ['', 'Calls, on bare 429s', 'Seconds', 'Calls, with Retry-After', 'Seconds'],
    rows,
  );
}
