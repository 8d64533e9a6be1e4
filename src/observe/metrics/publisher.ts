import { type Aggregator, Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { Distribution } from './distribution.ts';

type Labels = Record<string, string>;
export type Series<Value = number> = [labels: Labels, value: Value];
type Values = number | Series[];

const seriesOf = (reading: Values): Series[] =>
  typeof reading === 'number' ? [[{}, reading]] : reading;

/** Registers metrics whose values are kept elsewhere, and read at each scrape. */
export class Publisher {
  private readonly registers: Registry[];

  constructor(
    registry: Registry,
    private readonly prefix = 'weirgate_',
  ) {
    this.registers = [registry];
  }

  counter(name: string, help: string, labelNames: string[], read: () => Values): void {
    new Counter({
      name: this.prefix + name,
      help,
      labelNames,
      registers: this.registers,
      collect(): void {
        this.reset();
        for (const [labels, value] of seriesOf(read())) this.inc(labels, value);
      },
    });
  }

  /** `aggregator` joins the values of a node's workers. */
  gauge(
    name: string,
    help: string,
    labelNames: string[],
    aggregator: Aggregator,
    read: () => Values | Promise<Values>,
  ): void {
    new Gauge({
      name: this.prefix + name,
      help,
      labelNames,
      aggregator,
      registers: this.registers,
      async collect(): Promise<void> {
        const series = seriesOf(await read());
        this.reset();
        for (const [labels, value] of series) this.set(labels, value);
      },
    });
  }

  histogram(name: string, help: string, read: () => Series<Distribution>[]): void {
    new CountedHistogram(this.prefix + name, help, this.registers, read);
  }
}

type Snapshot = Awaited<ReturnType<Histogram['get']>>;

/** prom-client's own can only be told of one value at a time. */
class CountedHistogram extends Histogram {
  private readonly heading: Omit<Snapshot, 'values'>;

  constructor(
    name: string,
    help: string,
    registers: Registry[],
    private readonly read: () => Series<Distribution>[],
  ) {
    super({ name, help, registers });
    // Its typings have an enum for the type, which at run time is a string.
    this.heading = { name, help, type: 'histogram', aggregator: 'sum' } as unknown as Snapshot;
  }

  override async get(): Promise<Snapshot> {
    const { name } = this.heading;
    const values = this.read().flatMap(([labels, { bounds, counts, sum }]) => {
      let total = 0;
      const buckets = Array.from(counts, (count, i) => {
        total += count;
        const le = bounds[i] ?? '+Inf';
        return { metricName: `${name}_bucket`, labels: { ...labels, le }, value: total };
      });
      return [
        ...buckets,
        { metricName: `${name}_sum`, labels, value: sum },
        { metricName: `${name}_count`, labels, value: total },
      ];
    });
    return { ...this.heading, values };
  }

  /** A registry prefers this to `get` for its text. */
  getForPromString(): Promise<Snapshot> {
    return this.get();
  }
}
