// Metrics as plain data: read from a registry, joined across processes, and written for Prometheus.
// prom-client does each of these in one go, which would stop traffic when there are many limits.

import type { Registry } from 'prom-client';
import { forEachPaced, pace } from '../../core/pace.ts';
import { SplitMap } from '../../core/split-map.ts';

export interface Sample {
  /** Set for the series of a histogram, such as `…_bucket`. */
  readonly metricName?: string;
  readonly labels: Record<string, string | number | undefined>;
  readonly value: number;
}

const AGGREGATORS = {
  sum: (one: number, other: number): number => one + other,
  min: Math.min,
  max: Math.max,
};

/** One metric, in a form that can pass between processes. */
export interface MetricFamily {
  readonly name: string;
  readonly help: string;
  readonly type: string;
  /** How the values of several processes are joined. */
  readonly aggregator: keyof typeof AGGREGATORS;
  readonly values: readonly Sample[];
}

const SAMPLES_IN_A_SLICE = 500;

export async function familiesOf(registry: Registry): Promise<MetricFamily[]> {
  // prom-client's typings leave `get` out, and declare `type` as a number.
  const metrics = registry.getMetricsAsArray() as unknown as { get(): Promise<MetricFamily> }[];
  const families: MetricFamily[] = [];
  const pause = pace();
  for (const metric of metrics) {
    families.push(await metric.get());
    await pause();
  }
  return families;
}

/** Cuts a family into small ones of the same name. There is always at least one. */
export function* slicesOf(family: MetricFamily): Generator<MetricFamily> {
  const { values } = family;
  for (let at = 0; at === 0 || at < values.length; at += SAMPLES_IN_A_SLICE)
    yield { ...family, values: values.slice(at, at + SAMPLES_IN_A_SLICE) };
}

/** Makes one family of all that share a name, and one sample of all that share their labels. */
export async function joined(processes: (readonly MetricFamily[])[]): Promise<MetricFamily[]> {
  const byName = new Map<string, MetricFamily & { values: Sample[] }>();
  const positions = new SplitMap<number>();
  const pause = pace();
  for (const family of processes.flat()) {
    const whole = byName.get(family.name) ?? { ...family, values: [] as Sample[] };
    byName.set(family.name, whole);
    const aggregate = AGGREGATORS[family.aggregator];
    await forEachPaced(family.values, (sample) => {
      const series = seriesName(family, sample);
      const position = positions.get(series);
      if (position === undefined) {
        positions.set(series, whole.values.push(sample) - 1);
      } else {
        const value = aggregate((whole.values[position] as Sample).value, sample.value);
        whole.values[position] = { ...sample, value };
      }
    });
    await pause();
  }
  return [...byName.values()];
}

/** Prometheus's text format, in pieces. */
export async function* exposition(families: readonly MetricFamily[]): AsyncGenerator<string> {
  const pause = pace();
  for (const family of families) {
    const { name, help, type } = family;
    yield `${family === families[0] ? '' : '\n'}# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
    for (const { values } of slicesOf(family)) {
      yield values.map((sample) => `${seriesName(family, sample)} ${sample.value}\n`).join('');
      await pause();
    }
  }
}

/** The same for a whole registry, in one piece. */
export async function textOf(registry: Registry): Promise<string> {
  const pieces: string[] = [];
  for await (const piece of exposition(await familiesOf(registry))) pieces.push(piece);
  return pieces.join('');
}

function seriesName({ name }: MetricFamily, { metricName = name, labels }: Sample): string {
  const pairs = Object.entries(labels).map(([label, value]) => `${label}="${escaped(`${value}`)}"`);
  return pairs.length === 0 ? metricName : `${metricName}{${pairs.join()}}`;
}

const escaped = (text: string): string => text.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n');
