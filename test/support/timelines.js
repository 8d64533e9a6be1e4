import fc from 'fast-check';

const PERIODS = ['ms', '7ms', 's', '3s', '10s', 'min', '7min', 'h', '24h', '744h'];

const counts = fc.oneof(
  { weight: 5, arbitrary: fc.integer({ min: 1, max: 12 }) },
  fc.integer({ min: 13, max: 100_003 }),
  fc.constantFrom(999_999_937, 999_999_999_989, 1e12),
);

/** The options of a limit. A bucket holds up to three periods' worth, and so may its queue. */
export function limitOptions(algorithm) {
  const share = fc.option(fc.integer({ min: 1, max: 30 }), { nil: undefined, freq: 2 });
  return fc
    .tuple(
      counts,
      fc.constantFrom(...PERIODS),
      share,
      share,
      fc.constantFrom('full', 'full', 'empty'),
    )
    .map(([count, period, burst, queue, start]) => {
      const tenths = (n) => n && Math.min(1e12, Math.ceil((count * n) / 10));
      const options = { algorithm, rate: `${count}/${period}` };
      if (algorithm === 'token-bucket') options.burst = tenths(burst);
      if (algorithm.endsWith('bucket')) Object.assign(options, { queue: tenths(queue), start });
      return options;
    });
}

const thousandths = (max) => fc.nat(max * 1000).map((n) => n / 1000);

/** Steps whose waits and amounts are shares of whichever limit they are played against. */
export function steps(verbs, maxLength = 40) {
  return fc.array(
    fc.record({
      verb: fc.constantFrom(...verbs),
      periods: fc.oneof(fc.constantFrom(0, 0, 0, 0.5, 1), thousandths(0.2), thousandths(2.5)),
      microseconds: fc.constantFrom(0, 0, 0, 1, 999, -1),
      share: fc.oneof(fc.constantFrom(0, 0, 0, 1), thousandths(0.4), thousandths(1.2)),
      extra: fc.constantFrom(0, 1, 1, 1),
      stepsBack: fc.option(fc.nat(6), { nil: undefined }),
    }),
    { minLength: 5, maxLength, size: 'max' },
  );
}

export const waitOf = (step, limit) =>
  Math.max(0, Math.round(step.periods * limit.period) + step.microseconds);

export const amountOf = (step, limit) =>
  Math.floor(step.share * (limit.capacity + limit.queue)) + step.extra;

export function check(numRuns, ...args) {
  return fc.assert(fc.asyncProperty(...args), {
    seed: 20_400_101,
    numRuns,
  });
}
