const collections = [];
new PerformanceObserver((list) => collections.push(...list.getEntries())).observe({ type: 'gc' });

const longest = (times) => times.reduce((most, time) => Math.max(most, time), 0);

/** The longest of some pauses, each `{ start, end }`, less the garbage collections within it. */
export function longestOwn(pauses) {
  const own = ({ start, end }) =>
    collections
      .filter(({ startTime }) => startTime >= start && startTime < end)
      .reduce((left, { duration }) => left - duration, end - start);
  return longest(pauses.map(own));
}

export const longestCollection = () => longest(collections.map(({ duration }) => duration));
