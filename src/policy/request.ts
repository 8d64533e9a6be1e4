import type { FaultCode, Observer } from '../core/observer.ts';
import { type Address, clientAddress, isTrusted, type Trust } from './address.ts';
import type { Identity } from './directory.ts';
import { HeaderReader } from './headers.ts';
import { askedTargetsOf, forwardedHostsOf, methodsOf } from './overrides.ts';
import { type Reading, readingsOf } from './paths.ts';

/** A request as a front hands it over, whatever server or log it came from. */
export interface SentRequest {
  readonly method: string;
  /** The path and query. */
  readonly target: string;
  /** The Host header. */
  readonly authority: string | undefined;
  /** Names and values in turn. */
  readonly rawHeaders: readonly string[];
  /** The other end of the connection. */
  readonly peer: Address;
  readonly forwardedFor: string | undefined;
  /** Set if the front has found it malformed. */
  readonly fault?: FaultCode | undefined;
  /** Who is calling, where the front knows that without a key or token. */
  readonly vouched?: Identity | undefined;
}

/** What a policy reads from a request. Each thing is worked out when it is first needed. */
export class PolicyRequest extends HeaderReader {
  /** Set once the caller's key or token has been verified. */
  identity: Identity | undefined = undefined;
  private knownTrust: boolean | undefined = undefined;
  private knownAddress: Address | undefined = undefined;
  private knownReadings: Reading[] | undefined = undefined;
  private knownMethods: string[] | undefined = undefined;
  private knownPaths: string[] | undefined = undefined;

  constructor(
    readonly sent: SentRequest,
    private readonly trust: Trust,
    private readonly observer: Observer,
  ) {
    super();
  }

  get method(): string {
    return this.sent.method;
  }

  get rawHeaders(): readonly string[] {
    return this.sent.rawHeaders;
  }

  /** The first call reports an X-Forwarded-For that is ignored. */
  isFromProxy(): boolean {
    if (this.knownTrust !== undefined) return this.knownTrust;
    const { peer, forwardedFor } = this.sent;
    this.knownTrust = isTrusted(peer, 0, this.trust);
    if (forwardedFor && !this.knownTrust) this.observer.ignoredForwardedFor?.(peer.text);
    return this.knownTrust;
  }

  /** The client's. */
  get address(): Address {
    const { peer, forwardedFor } = this.sent;
    this.knownAddress ??=
      forwardedFor && this.isFromProxy() ? clientAddress(peer, forwardedFor, this.trust) : peer;
    return this.knownAddress;
  }

  get path(): string {
    return pathOf(this.sent.target);
  }

  /** Every path that an upstream may take it to be for, its own first. */
  get paths(): string[] {
    if (this.knownPaths) return this.knownPaths;
    this.knownPaths = [this.path];
    for (const path of askedTargetsOf(this).map(pathOf))
      if (path !== this.knownPaths[0]) this.knownPaths.push(path);
    return this.knownPaths;
  }

  get readings(): Reading[] {
    const { paths } = this;
    this.knownReadings ??=
      paths.length === 1 ? readingsOf(paths[0] as string) : paths.flatMap(readingsOf);
    return this.knownReadings;
  }

  /** With its question mark. */
  get query(): string {
    return this.sent.target.slice(this.path.length);
  }

  get host(): string {
    return normalHost(this.sent.authority ?? '');
  }

  /** Every host that an upstream may take it to be for, its own first. */
  get hosts(): string[] {
    return [this.host, ...forwardedHostsOf(this).map(normalHost)];
  }

  /** Every method that an upstream may take it for, its own first. */
  get methods(): string[] {
    this.knownMethods ??= methodsOf(this.method, this.query, this);
    return this.knownMethods;
  }
}

function pathOf(target: string): string {
  const end = target.indexOf('?');
  return end === -1 ? target : target.slice(0, end);
}

/** A host in lower case, without a port or a final dot. */
export function normalHost(authority: string): string {
  return authority.toLowerCase().replace(/\.?(:\d*)?$/, '');
}
