import { createLocalJWKSet, errors, type JSONWebKeySet, type JWTVerifyGetKey } from 'jose';

const TIMEOUT_MS = 2000;
const REFRESH_MS = 5 * 60_000;
// Callers choose key ids, and so could have the keys fetched for every request.
const PAUSE_MS = 5000;

export class KeysUnavailableError extends Error {
  override readonly name = 'KeysUnavailableError';
}

/**
 * The public keys at a JWKS URL. The last that were fetched stay in use while the server is away,
 * where jose's own remote set would fail or hold up every request.
 */
class KeySet {
  private keys: JWTVerifyGetKey | undefined = undefined;
  private fetching: Promise<void> | undefined = undefined;
  private fault: KeysUnavailableError | undefined = undefined;
  private fetchedAt = Number.NEGATIVE_INFINITY;
  private triedAt = Number.NEGATIVE_INFINITY;

  constructor(private readonly url: URL) {}

  readonly keyFor: JWTVerifyGetKey = async (header, token) => {
    if (performance.now() > this.fetchedAt + REFRESH_MS) this.refresh();
    try {
      if (this.keys) return await this.keys(header, token);
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
      this.refresh();
    }
    // Requests do not wait again for a server that has just failed.
    if (this.fault === undefined) await this.fetching;
    if (this.fault) throw this.fault;
    return (this.keys as JWTVerifyGetKey)(header, token);
  };

  private refresh(): void {
    if (performance.now() < this.triedAt + PAUSE_MS) return;
    this.triedAt = performance.now();
    this.fetching = this.fetchKeys();
  }

  private async fetchKeys(): Promise<void> {
    try {
      const signal = AbortSignal.timeout(TIMEOUT_MS);
      const response = await fetch(this.url, { signal, redirect: 'error' });
      if (!response.ok) throw new Error(`it answered ${response.status}`);
      this.keys = createLocalJWKSet((await response.json()) as JSONWebKeySet);
      this.fetchedAt = performance.now();
      this.fault = undefined;
    } catch (error) {
      const { message } = ((error as Error).cause ?? error) as Error;
      const { origin, pathname } = this.url;
      this.fault = new KeysUnavailableError(`cannot fetch ${origin}${pathname}: ${message}`);
    }
  }
}

// Shared by the policies of one process, so that a reload during an outage loses no keys.
const keySets = new Map<string, KeySet>();

export function keySetAt(url: URL): JWTVerifyGetKey {
  const keySet = keySets.get(url.href) ?? new KeySet(url);
  keySets.set(url.href, keySet);
  return keySet.keyFor;
}
