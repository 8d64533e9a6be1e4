import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { OneAtATime } from '../../src/core/one-at-a-time.ts';

test('a job starts when the one before it has ended, even in failure', async () => {
  const [jobs, events] = [new OneAtATime(), []];
  const failing = jobs.run(async () => {
    await nextTurn();
    events.push('first ends');
    throw new Error('failed');
  });
  const next = jobs.run(() => {
    events.push('second starts');
    return 'result';
  });
  await expect(failing).rejects.toThrow('failed');
  expect(await next).toBe('result');
  expect(events).toEqual(['first ends', 'second starts']);
});
