// A middleware that opens its own store should be made once. This notices when it is made again: by
// a hot reload, which must close the old one, or for each request, which would never limit anything.

import type { Origin } from '../../limiter/origin.ts';

export const MADE_IN_HANDLER =
  'this rate limit was made while a request was being handled, so each request would get a new one and none would be limited: make it once, outside the handler. If you do keep it for later requests, give it a store';

/** A test may well make a middleware and call it once, and then do the same again. */
const MAX_SINGLE_USES = 2;
const MAX_SIGNATURES = 1000;

/** How many middlewares in a row were made in one place, called at once, and never again. */
const singleUses = new Map<string, number>();
const madeUnderVite = new Set<Lifetime>();

export class Lifetime {
  /** Whether `isMadeForRequest` has yet to be sure. */
  isInDoubt: boolean;
  private isCounted = false;
  private readonly signature: string;

  constructor(
    private readonly origin: Origin,
    limitIds: string,
    private readonly close: () => Promise<void>,
  ) {
    this.isInDoubt = !origin.isInModuleBody;
    this.signature = `${origin.places} ${limitIds}`;
  }

  /** For one that holds a connection or watches a file, which garbage collection would not end. */
  closeReplaced(): void {
    const { origin, signature } = this;
    if (!origin.isUnderVite) return;
    for (const earlier of madeUnderVite) {
      // A loop may make several in one place, each with its own limits.
      const isSame = origin.isEditOf(earlier.origin) || signature === earlier.signature;
      if (isSame && origin.repeats(earlier.origin)) earlier.close().catch(() => {});
    }
    madeUnderVite.add(this);
  }

  /** `isFromSocket` shows that the request is older than a middleware which has only just been made. */
  isMadeForRequest(isFromSocket: boolean): boolean {
    if (this.isCounted || !this.origin.isFresh) {
      this.endDoubt();
      return false;
    }
    if (isFromSocket) return true;
    if (this.origin.places === '') return false;
    const earlier = singleUses.get(this.signature) ?? 0;
    if (earlier >= MAX_SINGLE_USES) return true;
    if (singleUses.size >= MAX_SIGNATURES) singleUses.clear();
    singleUses.set(this.signature, earlier + 1);
    this.isCounted = true;
    return false;
  }

  end(): void {
    madeUnderVite.delete(this);
    this.endDoubt();
  }

  private endDoubt(): void {
    this.isInDoubt = false;
    if (this.isCounted) singleUses.delete(this.signature);
    this.isCounted = false;
  }
}
