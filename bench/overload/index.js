// PARTS=simulation,sockets,cost chooses among the three parts.
// SCENE chooses one scene of the simulation by its name, and SEEDS how many seeds it plays.
import { Heap } from '../../dist/core/heap.js';
import { FairQueue } from '../../dist/overload/fair-queue.js';
import { Ticket } from '../../dist/overload/ticket.js';
import { startUpstream, startWeirgate } from '../gateway/servers.js';
import { paired } from '../lib/paired.js';
import { format, table, target } from '../lib/report.js';
import { scratchFile } from '../lib/scratch.js';
import { ORDINARY_HEADERS } from '../lib/wrk.js';
import { meanOf, missesOf, SCENES } from './scenes.js';
import { simulate } from './simulation.js';
import { floodRealSockets } from './sockets.js';

// The controller's constants were chosen with seeds below 100.
const SEEDS = Array.from({ length: Number(process.env.SEEDS ?? 5) }, (_, i) => 101 + i);

function simulateAll() {
  let misses = 0;
  const names = process.env.SCENE ? [process.env.SCENE] : Object.keys(SCENES);
  const rows = names.map((name) => {
    if (!Object.hasOwn(SCENES, name)) throw new Error(`"${name}" is not one of the scenes`);
    const [scene, targets] = SCENES[name];
    const results = SEEDS.map((seed) => simulate({ FairQueue, Ticket, Heap }, scene, seed));
    const result = meanOf(results);
    const missed = missesOf(result, targets);
    misses += missed.length;
    return [
      name,
      (100 * result.goodput).toFixed(0),
      (100 * result.politeSuccess).toFixed(2),
      result.p99Ratio.toFixed(2),
      targets.settling ? result.settling.map(Math.round).join(', ') : '',
      targets.firstShare ? (100 * result.firstShare).toFixed(1) : '',
      missed.join(', '),
      // A mean can hide a seed that does badly.
      SEEDS.filter((_, i) => missesOf(results[i], targets).length > 0).join(', '),
    ];
  });
  table(
    'Simulated',
    [
      '',
      'Goodput, %',
      'Polite served, %',
      'Their p99, × unloaded',
      'Settles in, s',
      "First flooder's share, %",
      'Missed',
      'Seeds that miss',
    ],
    rows,
  );
  target('figures missed', misses, { atMost: 0 });
}

/** The same gateway with and without a fair queue. `auto` starts with 16 seats, so only with more connections does anything wait. */
async function measureCost() {
  const upstream = await startUpstream();
  const client = { rate: '1000000000/s' };
  for (const [max, connections] of [
    ['auto', 16],
    [1000, 64],
    ['auto', 64],
  ]) {
    const policies = [{ client }, { client, backend: { algorithm: 'fair-queue', max } }];
    const servers = await Promise.all(
      policies.map((limits) =>
        startWeirgate(upstream.port, scratchFile(JSON.stringify({ limits }))),
      ),
    );
    const { ratio } = await paired(
      ...servers.map(({ port }) => `http://127.0.0.1:${port}/`),
      true,
      ...ORDINARY_HEADERS,
      { connections },
    );
    await Promise.all(servers.map(({ stop }) => stop()));
    const label = `with max ${max} and ${connections} connections, × with no queue`;
    if (connections <= (max === 'auto' ? 16 : max)) target(label, ratio, { atLeast: 0.95 });
    else console.log(`       ${label}: ${format(ratio)}`);
  }
  await upstream.stop();
}

const PARTS = { simulation: simulateAll, sockets: floodRealSockets, cost: measureCost };

export async function run() {
  for (const name of process.env.PARTS?.split(',') ?? Object.keys(PARTS)) await PARTS[name]();
}
