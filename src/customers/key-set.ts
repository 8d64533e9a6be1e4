import { KeyObject } from 'node:crypto';
import type { JSONWebKeySet } from 'jose';
import * as errors from 'jose/errors';
import { createLocalJWKSet } from 'jose/jwks/local';
import type { JwtHeader, TokenFault } from './jwt.ts';

type FetchedKeys = ReturnType<typeof createLocalJWKSet>;

/** The keys that may have signed a token, or why there are none. */
type Candidates = KeyObject[] | TokenFault;

const TIMEOUT_MS = 2000;
const REFRESH_MS = 5 * 60_000;
// Callers choose key ids, and so could have the keys fetched for every request.
const PAUSE_MS = 5000;

class KeysUnavailableError extends Error {
  override readonly name = 'KeysUnavailableError';
}

/**
 * The public keys at a JWKS URL. The last that were fetched stay in use while the server is away,
 * where jose's own remote set would fail or hold up every request.
 */
class KeySet {
  private keys: FetchedKeys | undefined = undefined;
  private fetching: Promise<void> | undefined = undefined;
  private fault: KeysUnavailableError | undefined = undefined;
  private fetchedAt = Number.NEGATIVE_INFINITY;
  private triedAt = Number.NEGATIVE_INFINITY;

  constructor(private readonly url: URL) {}

  /** Rejects with a `KeysUnavailableError` if the token needs keys that cannot be fetched. */
  async keysFor(header: JwtHeader): Promise<Candidates> {
    if (performance.now() > this.fetchedAt + REFRESH_MS) this.refresh();
    if (this.keys) {
      const candidates = await candidatesIn(this.keys, header);
      if (candidates !== 'unknown_key') return candidates;
      this.refresh();
    }
    // Requests do not wait again for a server that has just failed.
    if (this.fault === undefined) await this.fetching;
    if (this.fault) throw this.fault;
    return candidatesIn(this.keys as FetchedKeys, header);
  }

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

async function candidatesIn(keys: FetchedKeys, header: JwtHeader): Promise<Candidates> {
  try {
    return [KeyObject.from(await keys(header))];
  } catch (error) {
    if (error instanceof errors.JWKSNoMatchingKey) return 'unknown_key';
    if (!(error instanceof errors.JWKSMultipleMatchingKeys))
      return error instanceof errors.JOSENotSupported ? 'algorithm' : 'malformed';
    // A token without a key id may be from any of them, as during a rotation.
    const several: KeyObject[] = [];
    for await (const key of error) several.push(KeyObject.from(key));
    return several;
  }
}

// Shared by the policies of one process, so that a reload during an outage loses no keys.
const keySets = new Map<string, KeySet>();

export function keySetAt(url: URL): KeySet {
  const keySet = keySets.get(url.href) ?? new KeySet(url);
  keySets.set(url.href, keySet);
  return keySet;
}
