import type { Config } from './config/config.ts';
import { isMapValue } from './config/fields.ts';
import { policyFromObject } from './config/load.ts';
import { PolicyFile } from './config/policy-file.ts';
import type { Store } from './core/store.ts';
import type { LoadedPolicy } from './fronts/middleware/options.ts';
import { defaultStore } from './limiter/default-store.ts';

export { SetupError } from './core/setup-error.ts';
export type { LoadedPolicy };

/**
 * Reads a policy for a middleware: a file, which is reloaded when it changes, or an object with a
 * file's keys. Rejects with a SetupError that lists all that is wrong.
 */
export async function loadPolicy(
  source: string | Readonly<Record<string, unknown>>,
): Promise<LoadedPolicy> {
  if (typeof source === 'string') {
    const file = await PolicyFile.open(source);
    return {
      file: source,
      get settings() {
        return file.config;
      },
      openStore: await storeOpenerOf(file.config),
      watch: (listener) => file.watch(listener),
    };
  }
  if (!isMapValue(source))
    throw new TypeError("loadPolicy needs a file's path, or an object such as { limits: { … } }");
  const settings = policyFromObject(source);
  return { file: 'the policy', settings, openStore: await storeOpenerOf(settings) };
}

async function storeOpenerOf({ store, maxKeys }: Config): Promise<() => Store> {
  if (store === undefined) return () => defaultStore({ maxKeys });
  const { redisStore } = await import('./redis.ts');
  return () => redisStore({ ...store, maxKeys });
}
