const ROUNDS = Number(process.env.ROUNDS ?? 3);

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Measures the contestants in turn, round after round. Gives the median of each figure, by name. */
export async function interleave(names, measureOne) {
  const runs = new Map(names.map((name) => [name, []]));
  for (let round = 0; round < ROUNDS; round++) {
    for (const name of names) runs.get(name).push(await measureOne(name));
  }
  const medians = (results) =>
    Object.fromEntries(
      Object.keys(results[0]).map((key) => [key, median(results.map((r) => r[key]))]),
    );
  return Object.fromEntries(names.map((name) => [name, medians(runs.get(name))]));
}

export const format = (value) =>
  typeof value === 'number'
    ? Number(value.toPrecision(3)).toLocaleString('en-US', { maximumFractionDigits: 6 })
    : value;

export function table(title, header, rows) {
  console.log(`\n## ${title}\n`);
  for (const row of [header, header.map(() => '---'), ...rows]) {
    console.log(`| ${row.map(format).join(' | ')} |`);
  }
  console.log();
}

/** Prints a figure beside its target. A miss makes the run fail, after it has finished. */
export function target(label, value, { atLeast, atMost }) {
  const met = atLeast === undefined ? value <= atMost : value >= atLeast;
  const bound = atLeast === undefined ? `≤ ${atMost}` : `≥ ${atLeast}`;
  console.log(`${met ? 'met   ' : 'MISSED'} ${label}: ${format(value)} (target ${bound})`);
  if (!met) process.exitCode = 1;
}
