import type { Registry, RegistryContentType } from 'prom-client';
import type { Observer } from './core/observer.ts';
import { Metrics as AllMetrics } from './observe/metrics.ts';

export interface MetricsOptions {
  /** The prom-client registry to add them to. Default: a new one. */
  registry?: Registry<RegistryContentType> | undefined;
  /** A key is near its limit once it has used more than this share. Default: 0.8. */
  nearLimitRatio?: number | undefined;
}

export interface Metrics extends Observer {
  readonly registry: Registry<RegistryContentType>;
}

/** Prometheus metrics, for the `metrics` option of any number of limiters and middlewares. */
export function createMetrics(options: MetricsOptions = {}): Metrics {
  const { registry, nearLimitRatio: ratio, ...others } = options;
  const [stray] = Object.keys(others);
  if (stray !== undefined) {
    throw new TypeError(`"${stray}" is not one of the options registry, nearLimitRatio`);
  }
  if (registry !== undefined && typeof registry?.registerMetric !== 'function') {
    throw new TypeError('registry must be a prom-client Registry');
  }
  if (ratio !== undefined && !(typeof ratio === 'number' && ratio >= 0 && ratio <= 1)) {
    throw new RangeError(`nearLimitRatio must be a number from 0 to 1, but is ${ratio}`);
  }
  return new AllMetrics({ registry: registry as Registry | undefined, nearLimitRatio: ratio });
}
