// Puts the figures that this folder counts into a prom-client registry. They are kept as plain
// numbers, and become samples only when a scrape asks for them.

import type { Metric, Registry } from 'prom-client';
import { forEachPaced } from '../../core/pace.ts';
import type { Distribution } from './distribution.ts';
import type { MetricFamily, Sample } from './families.ts';

type Labels = Record<string, string>;
/** No two series of a metric may have the same labels. */
export type Series<Value = number> = [labels: Labels, value: Value];
/** A long list should be a generator, so that traffic is let in while it is made. */
type Values = number | Iterable<Series>;

/** Registers metrics whose values are kept elsewhere, and read at each scrape. */
export class Publisher {
  constructor(
    private readonly registry: Registry,
    private readonly prefix = 'weirgate_',
  ) {}

  counter(name: string, help: string, read: () => Values): void {
    this.register({ name, help, type: 'counter', aggregator: 'sum' }, () => samplesOf(read()));
  }

  /** `aggregator` joins the values of a node's workers. */
  gauge(
    name: string,
    help: string,
    aggregator: MetricFamily['aggregator'],
    read: () => Values | Promise<Values>,
  ): void {
    this.register({ name, help, type: 'gauge', aggregator }, async () => samplesOf(await read()));
  }

  histogram(name: string, help: string, read: () => Iterable<Series<Distribution>>): void {
    this.register({ name, help, type: 'histogram', aggregator: 'sum' }, () =>
      histogramSamples(this.prefix + name, read()),
    );
  }

  private register(
    { name, help, type, aggregator }: Omit<MetricFamily, 'values'>,
    read: () => Iterable<Sample> | Promise<Iterable<Sample>>,
  ): void {
    const metric = {
      name: this.prefix + name,
      help,
      type,
      aggregator,
      async get(): Promise<MetricFamily> {
        const values: Sample[] = [];
        await forEachPaced(await read(), (sample) => values.push(sample));
        // A registry that writes OpenMetrics changes a counter's name.
        return { name: this.name, help, type, aggregator, values };
      },
      reset(): void {},
    };
    // This is all that a registry uses of a metric.
    this.registry.registerMetric(metric as unknown as Metric);
  }
}

function* samplesOf(values: Values): Generator<Sample> {
  if (typeof values === 'number') yield { labels: {}, value: values };
  else for (const [labels, value] of values) yield { labels, value };
}

function* histogramSamples(name: string, all: Iterable<Series<Distribution>>): Generator<Sample> {
  const [bucketName, sumName, countName] = [`${name}_bucket`, `${name}_sum`, `${name}_count`];
  for (const [labels, { bounds, counts, sum }] of all) {
    let total = 0;
    // All the buckets are read at once, since traffic may come between two samples.
    yield* Array.from(counts, (count, i) => {
      total += count;
      return {
        metricName: bucketName,
        labels: { ...labels, le: bounds[i] ?? '+Inf' },
        value: total,
      };
    });
    yield { metricName: sumName, labels, value: sum };
    yield { metricName: countName, labels, value: total };
  }
}
