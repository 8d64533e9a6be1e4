import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { seededDraws } from '../../test/support/random.js';
import { addressOf } from '../lib/keys.js';
import { benchFile, output, TESTED } from '../lib/processes.js';
import { interleave, table, target } from '../lib/report.js';
import { scratchFolder } from '../lib/scratch.js';

const [PER_SECOND, ACTIVE_CLIENTS, LINES_PER_NEW_CLIENT] = [500, 10_000, 100];
const AGENT = 'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0';
const POLICY = `limits:
  client: { rate: 100/min, burst: 20 }
  login: { rate: 5/min, algorithm: sliding-log, match: { method: POST, path: /login } }
`;

/** Clients come and go, some are greedy, and lines are up to 30 s out of order. */
function* logOf(lines) {
  const draw = seededDraws(1);
  const stampOf = (second) => {
    const [, day, month, year, time] = new Date(1.9e12 + second * 1000).toUTCString().split(' ');
    return `${day}/${month}/${year}:${time} +0000`;
  };
  for (let line = 0; line < lines; line += PER_SECOND) {
    const stamps = Array.from({ length: 30 }, (_, lag) => stampOf(line / PER_SECOND - lag));
    const first = line / LINES_PER_NEW_CLIENT;
    yield Array.from({ length: PER_SECOND }, () => {
      const client = draw(20) === 0 ? draw(10) : first + draw(ACTIVE_CLIENTS);
      const request = draw(50) === 0 ? 'POST /login' : `GET /items/${draw(1e6)}?view=full`;
      return `${addressOf(client)} - - [${stamps[draw(draw(30) + 1)]}] "${request} HTTP/1.1" 200 ${draw(9999)} "https://example.com/items" "${AGENT}"\n`;
    }).join('');
  }
}

async function replay(policy, log, lines) {
  const peak = 'process.on("exit", () => console.log("peak", process.resourceUsage().maxRSS))';
  const node = [process.execPath, '--import', `data:text/javascript,${peak}`];
  const began = performance.now();
  const printed = await output(
    TESTED,
    ...node,
    benchFile('../dist/cli/main.js'),
    'replay',
    policy,
    log,
    '--json',
  );
  const seconds = (performance.now() - began) / 1000;
  const [json, peakKiB] = printed.split('\npeak ');
  const { requests, refused } = JSON.parse(json);
  assert.ok(requests === lines && refused > 0);
  return { seconds, perSecond: lines / seconds, peakMiB: peakKiB / 1024 };
}

export async function run() {
  const [policy, log] = ['policy.yaml', 'access.log'].map((name) => join(scratchFolder(), name));
  writeFileSync(policy, POLICY);
  const results = {};
  for (const lines of [1e6, 1e7]) {
    await writeFile(log, logOf(lines));
    Object.assign(results, await interleave([lines], () => replay(policy, log, lines)));
  }
  rmSync(log);
  table(
    'weirgate replay, on one core',
    ['Lines', 'Seconds', 'Lines a second', 'Peak memory, MiB'],
    Object.entries(results).map(([lines, figures]) => [Number(lines), ...Object.values(figures)]),
  );
  const [small, large] = Object.values(results);
  // That is 2.3 times the 130,000 of version 0.1.0.
  target('lines a second', Math.min(small.perSecond, large.perSecond), { atLeast: 300_000 });
  target('time for 10 times the lines, ×', large.seconds / small.seconds, { atMost: 11 });
  target('memory for 10 times the lines, ×', large.peakMiB / small.peakMiB, { atMost: 1.5 });
}
