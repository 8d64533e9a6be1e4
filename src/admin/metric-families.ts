import { AggregatorRegistry, type Registry } from 'prom-client';

export interface Sample {
  /** Set for the series of a histogram, such as `…_bucket`. */
  readonly metricName?: string;
  readonly labels: Record<string, string | number | undefined>;
  readonly value: number;
}

/** One metric as plain data, which can pass between processes. */
export interface MetricFamily {
  readonly name: string;
  readonly type: string;
  readonly values: readonly Sample[];
}

export async function familiesOf(registry: Registry): Promise<MetricFamily[]> {
  // prom-client declares `type` as a numeric enum, but gives its name.
  return (await registry.getMetricsAsJSON()) as unknown as MetricFamily[];
}

/** Joins each metric of several processes by its own aggregator, which is usually the sum. */
export function joined(processes: (readonly MetricFamily[])[]): Promise<MetricFamily[]> {
  return familiesOf(AggregatorRegistry.aggregate(processes));
}

export function exposition(families: readonly MetricFamily[]): Promise<string> {
  return AggregatorRegistry.aggregate([families]).metrics();
}
