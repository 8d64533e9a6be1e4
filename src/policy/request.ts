import { unescape as percentDecode } from 'node:querystring';
import type { Address } from './address.ts';
import type { Identity } from './credentials.ts';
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

  get host(): string {
    return normalHost(this.authority ?? '');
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

  queries(name: string): string[] {
    return new URLSearchParams(this.target.slice(this.path.length).replace(/#.*/, '')).getAll(name);
  }

  cookies(name: string): string[] {
    const pairs = this.headers('cookie').flatMap((header) => header.split(';'));
    return pairs.flatMap((pair) => {
      const equals = pair.indexOf('=');
      if (equals === -1 || pair.slice(0, equals).trim() !== name) return [];
      return percentDecode(
        pair
          .slice(equals + 1)
          .trim()
          .replace(/^"(.*)"$/, '$1'),
      );
    });
  }
}

/** A host in lower case, without a port or a final dot. */
export function normalHost(authority: string): string {
  return authority.toLowerCase().replace(/\.?(:\d*)?$/, '');
}
