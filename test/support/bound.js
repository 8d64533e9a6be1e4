/**
 * The most by which admissions passed burst + rate × time, over every interval between two of them.
 * Times are in seconds. It is 0 or less for a limiter that kept to its bound.
 */
export function worstExcess(times, { rate, burst }) {
  let [level, worst, previous] = [0, Number.NEGATIVE_INFINITY, Number.NEGATIVE_INFINITY];
  for (const time of Float64Array.from(times).sort()) {
    level = Math.max(0, level - (time - previous) * rate) + 1;
    worst = Math.max(worst, level - burst);
    previous = time;
  }
  return worst;
}

/** The overshoot that docs/reference/sync.md allows `periodic`, with times in seconds. */
export function periodicBound({ nodes, rate, burst, interval, roundTrip, disruptions = 0 }) {
  return (nodes - 1 + disruptions) * (burst + rate * (interval + 2 * roundTrip));
}
