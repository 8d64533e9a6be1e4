// A middleware that opens its own store should be made once. This notices when it is made again: by
// a hot reload, which must close the old one, or for each request, which would never limit anything.

import { hashOf } from '../../core/hash.ts';
import type { Origin } from '../../limiter/origin.ts';
import type { AppRequest } from './questions.ts';

export const MADE_IN_HANDLER =
  'this rate limit is made anew for each request, so none is limited: make it once, outside the handler. If you do keep it for later requests, give it a store';

/** A cache would have found its middleware for a request that it has seen this often. */
const MAX_ALIKE = 2;
/** Requests that carry an id are never alike, but nor are a cache's first, so this only warns. */
const SUSPECT_AFTER = 20;
const MAX_REMEMBERED = 1000;

/** By place, the hashes of the requests that each got a new middleware, until one of those is reused. */
const firstUses = new Map<string, number[] | 'kept'>();
const madeUnderVite = new Set<Lifetime>();

export class Lifetime {
  /** Whether `isMadeForRequest` has yet to be sure. */
  isInDoubt: boolean;
  private isCounted = false;
  private readonly signature: string;

  constructor(
    private readonly origin: Origin,
    limits: string,
    private readonly retire: () => Promise<void>,
  ) {
    this.isInDoubt = !origin.isInModuleBody;
    this.signature = `${origin.places} ${limits}`;
  }

  /** For one that holds a connection or watches a file, which garbage collection would not end. */
  closeReplaced(): void {
    const { origin, signature } = this;
    if (!origin.isUnderVite) return;
    for (const earlier of madeUnderVite) {
      // A loop may make several in one place, each with its own limits.
      const isSame = origin.isEditOf(earlier.origin) || signature === earlier.signature;
      if (!isSame || !origin.repeats(earlier.origin)) continue;
      madeUnderVite.delete(earlier);
      earlier.retire().catch(() => {});
    }
    madeUnderVite.add(this);
  }

  /** One that is made on demand and kept looks the same at first, so only a repeat gives it away. */
  isMadeForRequest(request: AppRequest<unknown>): boolean {
    const { origin, signature } = this;
    if (this.isCounted) firstUses.set(signature, 'kept');
    const earlier = firstUses.get(signature) ?? [];
    const likeness = origin.isFresh && origin.places !== '' && request.likeness;
    if (earlier === 'kept' || !likeness) {
      this.isInDoubt = false;
      return false;
    }
    this.isCounted = true;
    const hash = hashOf(textOf(likeness), 0);
    if (earlier.filter((each) => each === hash).length >= MAX_ALIKE) return true;
    if (firstUses.size >= MAX_REMEMBERED) firstUses.clear();
    firstUses.set(signature, [...earlier.slice(-MAX_REMEMBERED), hash]);
    if (earlier.length + 1 === SUSPECT_AFTER)
      console.warn(
        `weirgate: ${SUSPECT_AFTER} requests have each made a new rate limit at ${origin.places}. Unless you keep those for later requests, none is limited: make it once, outside the handler`,
      );
    return false;
  }

  end(): void {
    madeUnderVite.delete(this);
    this.isInDoubt = false;
  }
}

function textOf(likeness: readonly unknown[]): string {
  try {
    return JSON.stringify(likeness);
  } catch {
    // A body that cannot be written out is like no other.
    return crypto.randomUUID();
  }
}
