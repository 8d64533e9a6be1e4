import { measure, OTHERS, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { contestants } from './contestants.js';

const PEER = 'rate-limiter-flexible';

export async function run() {
  const names = Object.keys(contestants);
  const each = (script, keys) => interleave(names, (name) => measure(script, [name, keys]));
  const hot = await each('memory/speed.js', 1);
  const many = await each('memory/speed.js', 100_000);
  const small = await each('memory/footprint.js', 100_000);
  const large = await each('memory/footprint.js', 1_000_000);
  table(
    'Decisions in memory',
    ['', 'Hot key, M/s', '100,000 keys, M/s', 'Bytes a key at 100,000', 'Bytes a key at 1M'],
    names.map((name) => [
      name,
      hot[name].perSecond / 1e6,
      many[name].perSecond / 1e6,
      small[name].bytesPerKey,
      large[name].bytesPerKey,
    ]),
  );
  target(`hot key, × ${PEER}`, hot.weirgate.perSecond / hot[PEER].perSecond, { atLeast: 3.5 });
  target(`100,000 keys, × ${PEER}`, many.weirgate.perSecond / many[PEER].perSecond, {
    atLeast: 2.4,
  });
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
