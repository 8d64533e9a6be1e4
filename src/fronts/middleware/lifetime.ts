// A middleware should be made once. This notices when it is made again: by
// a hot reload, which must close the old one, or for each request, which would never limit anything.

import { hashOf } from '../../core/hash.ts';
import type { HeaderList } from '../../http/fields.ts';
import { headersNamed } from '../../http/fields.ts';
import type { Origin } from '../../limiter/origin.ts';
import type { AppRequest } from './questions.ts';

export const MADE_IN_HANDLER =
  'this rate limit is made anew for each request, so none is limited: make it once, outside the handler. If you do keep it for later requests, give it a store';

/** A cache would have found its middleware for a request that it has seen this often, this lately. */
const MAX_ALIKE = 2;
const LATELY_MS = 5000;
/** A cache's first requests each get a new one too, so this only warns. */
const SUSPECT_AFTER = 20;
const MAX_REMEMBERED = 1000;

/** The requests that have each had a new middleware from one place in the program. */
interface FirstUses {
  readonly requests: WeakSet<object>;
  count: number;
  latest: { hash: number; server: object | undefined; at: number }[];
}

/** A place is `kept` once any middleware from it has served a second request. */
const usesByPlace = new Map<string, FirstUses | 'kept'>();
const madeUnderVite = new Set<Lifetime>();

export class Lifetime {
  /** Whether `isMadeForRequest` has yet to be sure. */
  isInDoubt: boolean;
  private hasServed = false;
  private readonly signature: string;

  constructor(
    private readonly origin: Origin,
    private readonly limits: string,
    /** Without its own store it only warns, so that a store is the way out of a false alarm. */
    private readonly ownsStore: boolean,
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
    const native = request.native as object;
    const uses = usesByPlace.get(signature) ?? { requests: new WeakSet(), count: 0, latest: [] };
    // One request may pass several from one place, or pass one for each field of a GraphQL query.
    if (uses !== 'kept' && uses.requests.has(native)) return false;
    if (usesByPlace.size >= MAX_REMEMBERED) usesByPlace.clear();
    if (uses === 'kept' || this.hasServed) {
      usesByPlace.set(signature, 'kept');
      this.isInDoubt = false;
      return false;
    }
    this.hasServed = true;
    usesByPlace.set(signature, uses);
    uses.requests.add(native);
    if (++uses.count === SUSPECT_AFTER)
      console.warn(
        `weirgate: ${SUSPECT_AFTER} requests have each had a new rate limit from ${origin.places || this.limits}. Unless you keep those for later requests, none is limited: make it once, outside the handler`,
      );
    return this.ownsStore && this.isRepeat(request, uses);
  }

  private isRepeat({ likeness, server }: AppRequest<unknown>, uses: FirstUses): boolean {
    // A test may make one for each case. Then it has a new server too, or awaits before its request.
    if (!likeness || !(server || this.origin.isFresh)) return false;
    const [hash, at] = [hashOf(textOf(likeness), 0), performance.now()];
    const lately = uses.latest.filter((each) => each.server === server && at < each.at + LATELY_MS);
    uses.latest = [...lately.slice(-MAX_REMEMBERED), { hash, server, at }];
    return lately.filter((each) => each.hash === hash).length >= MAX_ALIKE;
  }

  end(): void {
    madeUnderVite.delete(this);
    this.isInDoubt = false;
  }
}

/** Proxies and tracers give these a new value for each request. */
const UNIQUE_HEADER = /request-?(id|start)|correlation|trace|^(x-)?b3\b|^cf-ray$|^x-amz-cf-id$/i;

export const lastingHeaders = (raw: HeaderList): HeaderList =>
  headersNamed(raw, (name) => !UNIQUE_HEADER.test(name));

function textOf(likeness: readonly unknown[]): string {
  try {
    return JSON.stringify(likeness);
  } catch {
    // A body that cannot be written out is like no other.
    return crypto.randomUUID();
  }
}
