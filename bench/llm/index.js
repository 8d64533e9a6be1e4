import assert from 'node:assert/strict';
import { startWeirgate } from '../gateway/servers.js';
import { cpuSecondsOf } from '../lib/cpu.js';
import { benchFile, freePort, measure, OTHERS, startServer } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFile } from '../lib/scratch.js';
import { timeChats } from './chats.js';

const [STREAMS, EVENTS, INPUT] = [1000, 200, 400];
const BURST = 10_000_000;
const LIMITS = { unmetered: {}, metered: { tokens: 'total' } };

const callers = (port, events) => measure('llm/callers.js', [port, STREAMS, events], OTHERS);

async function through(provider, name) {
  const limits = { budget: { rate: '1/30d', burst: BURST, ...LIMITS[name] } };
  const policy = scratchFile(JSON.stringify({ limits, quotaPath: '/quota', state: 'none' }));
  const { port, pid, stop } = await startWeirgate(provider.port, policy);
  await callers(port, 1);
  const { firstMs } = await callers(port, 1);
  const before = cpuSecondsOf(pid);
  const { seconds } = await callers(port, EVENTS);
  const cpu = cpuSecondsOf(pid) - before;
  const quota = await (await fetch(`http://127.0.0.1:${port}/quota`)).json();
  const spent = name === 'metered' ? 3 * INPUT + 2 + EVENTS : 3;
  // Asking for the quota is one more request, but has no tokens.
  assert.equal(
    BURST - quota.limits.budget.remaining,
    STREAMS * spent + (name === 'metered' ? 0 : 1),
  );
  await stop();
  return { cpu, firstMs, perSecond: (EVENTS - 1) / seconds };
}

export async function run() {
  await timeChats();
  await timeStreams();
}

async function timeStreams() {
  const port = await freePort();
  const provider = await startServer(
    OTHERS,
    port,
    process.execPath,
    benchFile('llm/provider.js'),
    port,
  );
  await callers(port, 1);
  const direct = await callers(port, 1);
  const runs = await interleave(Object.keys(LIMITS), (name) => through(provider, name));
  await provider.stop();
  table(
    `${STREAMS} streams of ${EVENTS} events`,
    ['', 'CPU seconds', 'Events a second in each', 'Added to the first event, ms'],
    Object.entries(runs).map(([name, { cpu, perSecond, firstMs }]) => [
      name,
      cpu,
      perSecond,
      firstMs - direct.firstMs,
    ]),
  );
  target('events a second in each metered stream', runs.metered.perSecond, { atLeast: 19 });
  target('CPU of metering, × relaying', runs.metered.cpu / runs.unmetered.cpu, { atMost: 2 });
}
