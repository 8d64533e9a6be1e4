import { loadPolicy as loadConfig } from './config/load.ts';
import { withoutServerSettings } from './config/middleware-policy.ts';
import type { LoadedPolicy } from './fronts/middleware/options.ts';
import { memoryStore } from './stores/memory/memory-store.ts';

export { SetupError } from './core/setup-error.ts';
export type { LoadedPolicy };

/** Reads a policy file for a middleware. Rejects with a SetupError that lists all that is wrong. */
export async function loadPolicy(file: string): Promise<LoadedPolicy> {
  const settings = await loadConfig(file, {}, withoutServerSettings, 'middleware');
  const { store, maxKeys } = settings;
  if (store === undefined) return { file, settings, openStore: () => memoryStore({ maxKeys }) };
  const { redisStore } = await import('./redis.ts');
  return { file, settings, openStore: () => redisStore({ ...store, maxKeys }) };
}
