import { afterEach, expect, test, vi } from 'vitest';
import { createLimiter } from '../../src/index.ts';
import { ROOT } from '../support/files.js';
import { run } from '../support/processes.js';

afterEach(() => vi.useRealTimers());

test.each([[undefined], [['Date']]])(
  'fake timers for %j drive a limiter that outlives them',
  (toFake) => {
    const limiter = createLimiter({ rate: '1/min' });
    limiter.consume('a');
    for (let round = 0; round < 3; round++) {
      vi.useFakeTimers(toFake && { toFake });
      expect(limiter.consume('a').allowed).toBe(false);
      vi.advanceTimersByTime(61_000);
      expect(limiter.consume('a').allowed).toBe(true);
      vi.useRealTimers();
    }
    expect(Math.abs(createLimiter({ rate: '1/min' }).consume('a').at - Date.now())).toBeLessThan(
      30_000,
    );
  },
);

test('a new limiter starts at the date that its test has set', () => {
  const limiter = createLimiter({ rate: '1/day', algorithm: 'fixed-window' });
  vi.setSystemTime('2020-01-01T23:00:00Z');
  expect(limiter.consume('a').resetMs).toBe(3_600_000);
});

// Jest's fake timers are these.
test('fake timers that were installed before the import drive it too, until they go', async () => {
  const script = `
    import FakeTimers from '@sinonjs/fake-timers';
    const clock = FakeTimers.install({ now: 1e12, toNotFake: ['nextTick', 'queueMicrotask'] });
    const { createLimiter } = await import('weirgate');
    const limiter = createLimiter({ rate: '1/min' });
    const ask = () => limiter.consume('a').allowed;
    const answers = [ask(), ask(), clock.tick(61_000) && ask(), ask()];
    clock.uninstall();
    console.log(JSON.stringify([...answers, ask()]));`;
  const { stdout } = await run(process.execPath, ['--input-type=module', '-e', script], {
    cwd: ROOT,
  });
  expect(JSON.parse(stdout)).toEqual([true, false, true, false, true]);
});
