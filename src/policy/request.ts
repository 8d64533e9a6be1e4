import type { Observer } from '../core/observer.ts';
import type { Span } from '../core/tracing.ts';
import { type Address, clientKeyOf, isTrusted, type Trust } from '../http/address.ts';
import { HeaderReader } from '../http/headers.ts';
import type { HttpRequest } from '../http/request.ts';
import { type BodyFields, NO_BODY, UNREAD_BODY } from './body-fields.ts';
import { findClient } from './client-address.ts';
import type { Identity } from './directory.ts';
import { cookiesOf, type Field, queryFieldsOf } from './fields.ts';
import { askedTargetsOf, forwardedHostsOf, methodsInForm, methodsOf } from './overrides.ts';
import { type Reading, readingsOf } from './paths.ts';

const REQUEST_ID = /^[\w.:@/+=;,|#~-]{1,200}$/;
// The global is a getter, too slow to go through for each request.
const { crypto } = globalThis;

/** A request as a front hands it to a policy. */
export interface SentRequest extends HttpRequest {
  /** Set where the front cannot tell who the peer is, so that asking for it would throw. */
  readonly lacksPeer?: boolean | undefined;
  /** Whose seats it takes in a fair queue, where another proxy chooses the upstream. */
  readonly upstreamName?: string | undefined;
  /** Who is calling, where the front knows that without a key or token. */
  readonly vouched?: Identity | undefined;
  /** How many of its hops a framework trusts, which takes the place of `trustedProxies`. */
  readonly trustedHops?: number | undefined;
}

/** What a policy reads from a request. Each thing is worked out when it is first needed. */
export class PolicyRequest extends HeaderReader {
  /** Set once the caller's key or token has been verified. */
  identity: Identity | undefined = undefined;
  body: BodyFields;
  /** Set by its exchange, if tracing is on. */
  span: Span | undefined = undefined;
  /** What a limit by tokens has made of it, kept for the next such limit. */
  modelCall: { readonly request: PolicyRequest } | undefined = undefined;
  private knownId: string | undefined = undefined;
  private knownQueryFields: Field[][] | undefined = undefined;
  private knownCookies: Field[] | undefined = undefined;
  private knownHost: string | undefined = undefined;
  private knownHosts: string[] | undefined = undefined;
  private knownTrust: boolean | undefined = undefined;
  private knownAddress: Address | undefined = undefined;
  private knownReadings: Reading[] | undefined = undefined;
  private knownMethods: string[] | undefined = undefined;
  private knownPaths: string[] | undefined = undefined;

  constructor(
    readonly sent: SentRequest,
    private readonly trustedProxies: Trust,
    private readonly observer: Observer,
    private readonly addressHeader?: string,
  ) {
    super();
    this.body = sent.hasBody ? UNREAD_BODY : NO_BODY;
  }

  get trust(): Trust {
    return this.sent.trustedHops ?? this.trustedProxies;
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
    this.knownAddress ??= findClient(this, this.addressHeader, this.observer);
    return this.knownAddress;
  }

  /** Whom the budgets count it against. */
  get client(): string {
    return this.sent.lacksPeer ? '' : clientKeyOf(this.address);
  }

  /** Its X-Request-Id, or a new one. It is safe in a header, a log or a page. */
  get id(): string {
    if (this.knownId !== undefined) return this.knownId;
    const [sent] = this.headers('x-request-id');
    this.knownId = sent !== undefined && REQUEST_ID.test(sent) ? sent : crypto.randomUUID();
    return this.knownId;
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

  get queryFields(): Field[][] {
    this.knownQueryFields ??= queryFieldsOf(this.query);
    return this.knownQueryFields;
  }

  get cookies(): Field[] {
    this.knownCookies ??= cookiesOf(this.headers('cookie'));
    return this.knownCookies;
  }

  get host(): string {
    this.knownHost ??= normalHost(this.sent.authority ?? '');
    return this.knownHost;
  }

  /** Every host that an upstream may take it to be for, its own first. */
  get hosts(): string[] {
    this.knownHosts ??= [this.host, ...forwardedHostsOf(this).map(normalHost)];
    return this.knownHosts;
  }

  /** Every method that an upstream may take it for, its own first. */
  get methods(): string[] {
    this.knownMethods ??= methodsOf(this.method, this.query, this);
    return this.knownMethods;
  }

  /** A copy that has this body, and also any methods that its form asks for. */
  withBody(body: BodyFields, readsMethod: boolean): PolicyRequest {
    const copy = Object.assign(
      new PolicyRequest(this.sent, this.trustedProxies, this.observer),
      this,
    );
    copy.body = body;
    if (readsMethod) copy.knownMethods = [...new Set([...this.methods, ...methodsInForm(body)])];
    return copy;
  }
}

function pathOf(target: string): string {
  const end = target.indexOf('?');
  return end === -1 ? target : target.slice(0, end);
}

/** A host in lower case, without a port or a final dot. */
export function normalHost(authority: string): string {
  return authority.toLowerCase().replace(/\.?:\d*$|\.$/, '');
}
