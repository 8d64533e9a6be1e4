import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { benchFile, measure, OTHERS, TESTED } from '../lib/processes.js';
import { interleave, median, table, target } from '../lib/report.js';
import { contestants } from './contestants.js';

const PEER = 'rate-limiter-flexible';

const NAMES = Object.keys(contestants);
const [TURNS, TURN_MS] = [11, 150];

/** Each has a process of its own. They take short turns, so a slow moment of the machine falls on all. */
async function inTurns(keys, names = NAMES, length = '') {
  const children = [];
  for (const name of names) {
    const args = ['-c', TESTED, process.execPath, benchFile('memory/speed.js'), name, keys, length];
    children.push(spawn('taskset', args, { stdio: ['ignore', 1, 2, 'ipc'] }));
    await once(children.at(-1), 'message');
  }
  const speeds = names.map(() => []);
  for (let turn = 0; turn < TURNS; turn++) {
    for (const [i, child] of children.entries()) {
      child.send(TURN_MS);
      speeds[i].push((await once(child, 'message'))[0]);
    }
  }
  for (const child of children) child.kill();
  return Object.fromEntries(names.map((name, i) => [name, speeds[i]]));
}

export async function run() {
  const [hot, few, many] = [await inTurns(1), await inTurns(1000), await inTurns(100_000)];
  table(
    'Decisions in memory, millions a second',
    ['', 'One key', '1,000 keys', '100,000 keys'],
    NAMES.map((name) => [name, ...[hot, few, many].map((run) => median(run[name]) / 1e6)]),
  );
  const times = (run, name, peer = PEER) =>
    median(run[name].map((perSecond, i) => perSecond / run[peer][i]));
  target(`one key, × ${PEER}`, times(hot, 'weirgate'), { atLeast: 3.5 });
  for (const [keys, run, atLeast] of [
    ['1,000', few, 2],
    ['100,000', many, 2.5],
  ]) {
    for (const name of ['weirgate', 'weirgate under limits']) {
      target(`${keys} keys, ${name}, × ${PEER}`, times(run, name), { atLeast });
    }
    const two = times(run, 'weirgate, two limits', `${PEER}, two calls`);
    target(`${keys} keys, two limits, × its two calls`, two, { atLeast: 2.5 });
  }
  for (const [length, atLeast] of [
    [100, 1.5],
    [400, 1],
  ]) {
    const long = await inTurns(100_000, ['weirgate', PEER], length);
    target(`100,000 keys of ${length} characters, × ${PEER}`, times(long, 'weirgate'), { atLeast });
  }

  const bytesAt = (keys) =>
    interleave(['weirgate', PEER], (name) => measure('memory/footprint.js', [name, keys]));
  const [small, large] = [await bytesAt(100_000), await bytesAt(1_000_000)];
  table(
    'Bytes a key',
    ['', 'At 100,000', 'At 1M'],
    Object.keys(small).map((name) => [name, small[name].bytesPerKey, large[name].bytesPerKey]),
  );
  target('bytes a key at 1M', large.weirgate.bytesPerKey, { atMost: 110 });
  const growth = (10 * large.weirgate.bytesPerKey) / small.weirgate.bytesPerKey;
  target('memory for 10 times the keys, ×', growth, { atMost: 10 });

  // On one core, the collector's background threads would take their turns inside our calls.
  const cores = `${TESTED},${OTHERS}`;
  const { pauses } = await interleave(['pauses'], () => measure('memory/pauses.js', [], cores));
  const { fillMs, evictMs, sweepMs, collectMs } = pauses;
  table(
    'Longest pause with 1M keys, ms',
    ['Filling', 'Evicting', 'Sweeping', "V8's garbage collector"],
    [[fillMs, evictMs, sweepMs, collectMs]],
  );
  target('longest pause of the store, ms', Math.max(fillMs, evictMs, sweepMs), { atMost: 10 });
}
