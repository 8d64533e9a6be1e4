import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { policyFile } from '../../support/files.js';
import { policyText } from '../../support/gateway.js';
import { call, startUpstream } from '../../support/http.js';
import { serve, start } from '../../support/processes.js';
import { seededDraws } from '../../support/random.js';

const VICTIM = fileURLToPath(new URL('victim.js', import.meta.url));
// More lanes would starve the tests that run beside this one.
const LANES = 4;
// Each kill costs two starts of Node. After a change to the state folder, run this with KILLS=200.
const KILLS = Number(process.env.KILLS ?? 60);
// A second is counted in the victim's own steps, so a busy machine cannot make it shorter.
const BEATS_IN_A_SECOND = 100;

/** In memory where that is possible: a kill treats it as any other, and it never stalls. */
function steadyFolder() {
  const folder = mkdtempSync(join(existsSync('/dev/shm') ? '/dev/shm' : tmpdir(), 'weirgate-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

async function kill(program) {
  program.child.kill('SIGKILL');
  expect([await program.exit, program.stderr]).toEqual(['SIGKILL', '']);
}

async function killOverAndOver(seed) {
  const folder = steadyFolder();
  const draw = seededDraws(seed);
  let [least, most] = [0, 0];
  for (let kills = 0; kills <= KILLS / LANES; kills++) {
    if (draw(6) === 0) {
      // One more, which falls while the folder is being opened.
      const starting = start(process.execPath, [VICTIM, folder]);
      await sleep(draw(800));
      await kill(starting);
      most = lastOf(starting, 'beat') ?? most;
    }
    const isEager = draw(2) === 0;
    const victim = start(process.execPath, [VICTIM, folder, ...(isEager ? ['eager'] : [])]);
    await expect.poll(() => victim.lines.length > 1 || !victim.running).toBe(true);
    await sleep(draw(isEager ? 300 : 2000));
    await kill(victim);

    const found = JSON.parse(victim.lines[0]);
    const where = `seed ${seed}, after ${kills} kills`;
    expect(found.least, where).toBeGreaterThanOrEqual(least);
    expect(found.most, where).toBeLessThanOrEqual(most);
    most = lastOf(victim, 'beat');
    least = Math.max(found.most, most - BEATS_IN_A_SECOND, lastOf(victim, 'saved') ?? 0);
  }
}

const lastOf = ({ lines }, field) =>
  lines.map((line) => JSON.parse(line)[field]).findLast((value) => value !== undefined);

test(`after each of ${KILLS} kills the state opens, and lacks at most the last second`, {
  timeout: 600_000,
}, async () => {
  const lanes = Array.from({ length: LANES }, (_, lane) => killOverAndOver(7919 * (lane + 1)));
  const failures = (await Promise.allSettled(lanes)).filter(({ status }) => status === 'rejected');
  expect(failures).toEqual([]);
});

test('so does that of the command, under requests', async () => {
  const CAPACITY = 1e6;
  const file = policyFile(
    policyText({
      upstream: (await startUpstream()).url,
      state: steadyFolder(),
      limits: { client: { rate: '1/365d', burst: CAPACITY } },
    }),
  );
  const draw = seededDraws(1);
  let [least, most] = [0, 0];
  for (let kills = 0; kills <= 4; kills++) {
    const gateway = await serve([file]);
    const spend = async () => CAPACITY - (await call(gateway.url)).headers['x-ratelimit-remaining'];
    const found = (await spend()) - 1;
    expect(found).toBeGreaterThanOrEqual(least);
    expect(found).toBeLessThanOrEqual(most);
    for (let beats = BEATS_IN_A_SECOND + 10 + draw(40); beats > 0; beats--) {
      await sleep(10);
      most = await spend();
    }
    least = most - BEATS_IN_A_SECOND;
    await kill(gateway);
  }
});
