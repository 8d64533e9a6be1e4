import { measure, OTHERS, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { contestants } from './contestants.js';

const PEER = 'rate-limiter-flexible';

export async function run() {
  const names = Object.keys(contestants);
  const each = (script, keys, only = names) =>
    interleave(only, (name) => measure(script, [name, keys]));
  const hot = await each('memory/speed.js', 1);
  const few = await each('memory/speed.js', 1000);
  const many = await each('memory/speed.js', 100_000);
  table(
    'Decisions in memory, millions a second',
    ['', 'One key', '1,000 keys', '100,000 keys'],
    names.map((name) => [name, ...[hot, few, many].map((run) => run[name].perSecond / 1e6)]),
  );
  const times = (run, name, peer = PEER) => run[name].perSecond / run[peer].perSecond;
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

  const small = await each('memory/footprint.js', 100_000, ['weirgate', PEER]);
  const large = await each('memory/footprint.js', 1_000_000, ['weirgate', PEER]);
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
