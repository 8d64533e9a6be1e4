import { createLimiter } from 'weirgate';

test('fake timers refill a limit', () => {
  vi.useFakeTimers();
  const limiter = createLimiter({ rate: '1/min' });
  limiter.consume('a');
  expect(limiter.consume('a').allowed).toBe(false);
  vi.advanceTimersByTime(61_000);
  expect(limiter.consume('a').allowed).toBe(true);
});
