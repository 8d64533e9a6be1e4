import { Variable, writeDuration } from '../draft.ts';
import type { Findings } from '../findings.ts';
import type { Plugin } from './declared.ts';
import { isTemplate } from './entity.ts';

const STRATEGIES = ['local', 'redis', 'cluster'];

function strategyOf({ name, config }: Plugin): string {
  // In the advanced plugin alone, -1 means that the nodes never share their counts.
  if (name === 'rate-limiting-advanced' && config.number('sync_rate') === -1) return 'local';
  return config.oneOf('policy', STRATEGIES) ?? config.oneOf('strategy', STRATEGIES) ?? 'local';
}

/** Above 0, both plugins count on each node and reconcile that often. */
export function syncOf(plugin: Plugin): Record<string, unknown> {
  const seconds = strategyOf(plugin) === 'redis' ? (plugin.config.number('sync_rate') ?? 0) : 0;
  return seconds > 0
    ? { sync: 'periodic', syncInterval: writeDuration(Math.ceil(seconds * 1000)) }
    : {};
}

/** The Redis of the first instance that has one. Its password is never copied. */
export function storeOf(limiters: readonly Plugin[], findings: Findings): unknown {
  const shared = limiters.filter((plugin) => strategyOf(plugin) === 'redis');
  const [first] = shared;
  for (const plugin of limiters) {
    const { place } = plugin.entity;
    if (first && strategyOf(plugin) === 'local') {
      findings.note(
        place,
        'each Kong node counted this alone, and gateways that share a store count it together',
      );
    } else if (!first && strategyOf(plugin) === 'cluster') {
      findings.note(
        place,
        "Kong's nodes shared this through their database: for more than one gateway, set store",
      );
    }
  }
  if (!first) return undefined;

  const redis = first.config.child('redis');
  const field = (name: string): string | undefined =>
    redis.text(name) ?? first.config.text(`redis_${name}`);
  const [host = '', port = '6379', database = '0'] = ['host', 'port', 'database'].map(field);
  const scheme = (redis.flag('ssl') ?? first.config.flag('redis_ssl')) ? 'rediss' : 'redis';
  const url = `${scheme}://${host.includes(':') ? `[${host}]` : host}:${port}${database === '0' ? '' : `/${database}`}`;
  const isPlain = host !== '' && !isTemplate(url) && !url.includes('$') && URL.canParse(url);
  if (
    !isPlain ||
    field('password') ||
    redis.keys().some((key) => /^(sentinel_master|cluster_(nodes|addresses))$/.test(key))
  ) {
    findings.note(
      first.entity.place,
      'only a plain address of Redis is copied: complete store, or set REDIS_URL',
    );
  }
  const variable = new Variable('REDIS_URL', isPlain ? url : 'redis://127.0.0.1:6379');
  const isStrict = shared.some(({ config }) => config.flag('fault_tolerant') === false);
  return isStrict ? { url: variable, onFailure: 'deny' } : variable;
}
