import type { Address } from './address.ts';
import type { Identity } from './credentials.ts';
import { forwardedHostsOf, methodsOf } from './overrides.ts';
import { type Reading, readingsOf } from './paths.ts';

/** What a policy can see of a request, whichever front it came through. */
export class PolicyRequest {
  readonly method: string;
  /** The path and query, as sent. */
  readonly target: string;
  /** The Host header, as sent. */
  readonly authority: string | undefined;
  readonly address: Address;
  /** Set once the caller's key or token has been verified. */
  identity: Identity | undefined = undefined;
  private readonly rawHeaders: readonly string[];
  private knownReadings: Reading[] | undefined = undefined;
  private knownMethods: string[] | undefined = undefined;

  /** `rawHeaders` holds names and values in turn. */
  constructor(
    method: string,
    target: string,
    authority: string | undefined,
    address: Address,
    rawHeaders: readonly string[],
  ) {
    this.method = method;
    this.target = target;
    this.authority = authority;
    this.address = address;
    this.rawHeaders = rawHeaders;
  }

  get path(): string {
    const end = this.target.indexOf('?');
    return end === -1 ? this.target : this.target.slice(0, end);
  }

  get readings(): Reading[] {
    this.knownReadings ??= readingsOf(this.path);
    return this.knownReadings;
  }

  /** With its question mark. */
  get query(): string {
    return this.target.slice(this.path.length);
  }

  get host(): string {
    return normalHost(this.authority ?? '');
  }

  /** Every host that an upstream may take it to be for, its own first. */
  get hosts(): string[] {
    return [this.host, ...forwardedHostsOf(this).map(normalHost)];
  }

  /** Every method that an upstream may take it for, its own first. */
  get methods(): string[] {
    this.knownMethods ??= methodsOf(this);
    return this.knownMethods;
  }

  /** Each value of the header whose lower-case name is given. */
  headers(name: string): string[] {
    const values: string[] = [];
    for (let i = 0; i < this.rawHeaders.length; i += 2) {
      const sent = this.rawHeaders[i] as string;
      if (sent.length === name.length && sent.toLowerCase() === name) {
        values.push(this.rawHeaders[i + 1] as string);
      }
    }
    return values;
  }

  /** Also those of names such as `X_Tenant`, which CGI and its heirs read as `X-Tenant`. */
  headersInAnySpelling(name: string): string[] {
    const values: string[] = [];
    for (let i = 0; i < this.rawHeaders.length; i += 2) {
      const sent = this.rawHeaders[i] as string;
      if (sent.length !== name.length) continue;
      if (sent.toLowerCase() === name || hyphenated(sent) === hyphenated(name)) {
        values.push(this.rawHeaders[i + 1] as string);
      }
    }
    return values;
  }

  /** Whether Connection names this header, so that a proxy drops it before the upstream. */
  isForThisHop(name: string): boolean {
    return this.headers('connection').some((sent) => {
      const list = sent.toLowerCase();
      return list.includes(name) && list.split(/[\s,]+/).includes(name);
    });
  }
}

const hyphenated = (name: string): string => name.toLowerCase().replace(/[_.]/g, '-');

/** A host in lower case, without a port or a final dot. */
export function normalHost(authority: string): string {
  return authority.toLowerCase().replace(/\.?(:\d*)?$/, '');
}
