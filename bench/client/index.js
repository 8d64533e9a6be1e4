import { startUpstream, startWeirgate } from '../gateway/servers.js';
import { measure, OTHERS } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { contestants } from './contestants.js';

const CALLS = 300;

async function crowd(name, upstreamPort) {
  const { port, stop } = await startWeirgate(upstreamPort, '--rate', '50/s');
  const result = await measure(
    'client/crowd.js',
    [name, `http://127.0.0.1:${port}/`, CALLS],
    OTHERS,
  );
  await stop();
  return result;
}

export async function run() {
  const upstream = await startUpstream();
  const results = await interleave(Object.keys(contestants), (name) => crowd(name, upstream.port));
  const { overhead } = await interleave(['overhead'], () =>
    measure('client/overhead.js', [`http://127.0.0.1:${upstream.port}/`]),
  );
  await upstream.stop();
  table(
    `${CALLS} calls at once, against a gateway at 50/s`,
    ['', 'Succeeded', 'Seconds', 'Refusals'],
    Object.entries(results).map(([name, figures]) => [name, ...Object.values(figures)]),
  );
  for (const [name, mostRefusals] of [
    ['weirgate', 300],
    ['weirgate with rate', 3],
  ]) {
    target(`${name}, succeeded`, results[name].succeeded, { atLeast: CALLS });
    target(`${name}, seconds`, results[name].seconds, { atMost: 8 });
    target(`${name}, refusals`, results[name].refusals, { atMost: mostRefusals });
  }
  table('A loopback call with no limit in sight, µs', Object.keys(overhead), [
    Object.values(overhead),
  ]);
  target('added to a plain fetch, %', (overhead.weirgate / overhead.plain - 1) * 100, {
    atMost: 5,
  });
}
