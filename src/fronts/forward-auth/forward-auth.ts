// Forward auth is the front for a proxy that asks about each request, and forwards it itself.

import { Admitter } from '../../admission/admitter.ts';
import { Bans } from '../../admission/bans.ts';
import type { Config, ProxyName } from '../../config/config.ts';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import { callerHeaders } from '../../gate/caller-headers.ts';
import { Exchange } from '../../gate/exchange.ts';
import type { AdmittedRequest, Responder } from '../../gate/responder.ts';
import { type Address, isTrusted } from '../../http/address.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import { hyphenated, valuesOfHeader } from '../../http/headers.ts';
import { isAuthority, splitTarget } from '../../http/target.ts';
import { matchesStrictly } from '../../policy/match.ts';
import { PolicyRequest, type SentRequest } from '../../policy/request.ts';
import type { Incoming } from '../../transport/incoming.ts';
import { DIALECTS, type Dialect, ROUTED } from './dialects.ts';

const NAMES_OF_CALLER = ['x-weirgate-consumer', 'x-weirgate-tenant', 'x-weirgate-plan'];

/** Whether a caller could forge our identity headers. A proxy replaces only our own spelling of them, and may drop those that Connection names. */
function posesAsCaller({ rawHeaders }: SentRequest): boolean {
  const names = rawHeaders.filter((_, i) => i % 2 === 0);
  return (
    names.some((name) => /[_.]/.test(name) && NAMES_OF_CALLER.includes(hyphenated(name))) ||
    valuesOfHeader(rawHeaders, 'connection').some((list) => /x-weirgate-/i.test(list))
  );
}

/** A proxy that adds its header after a client's own has the last word. */
const lastHeaderOf =
  ({ rawHeaders }: SentRequest) =>
  (name: string): string | undefined =>
    valuesOfHeader(rawHeaders, name).at(-1);

/** The proxy, which gets each refusal in the form that it passes on. */
class ProxyResponder implements Responder {
  status = 0;

  constructor(
    readonly incoming: Incoming,
    private readonly dialect: Dialect,
  ) {}

  get gone(): boolean {
    return this.incoming.gone;
  }

  send(answer: HttpAnswer): void {
    this.status = answer.status;
    this.incoming.send(this.dialect.deny(answer));
  }

  fail(): void {
    this.send(faultAnswer('INTERNAL_ERROR'));
  }

  proceed(exchange: AdmittedRequest): void {
    const told = callerHeaders(exchange.evaluation.request);
    // An empty one replaces a caller's own, which some proxies would otherwise leave in place.
    const empty = NAMES_OF_CALLER.filter(
      (name) => !told.some((text, i) => i % 2 === 0 && text === name),
    ).flatMap((name) => [name, '']);
    const headers = [...exchange.quota, ...told, ...empty, 'content-length', '0'];
    // Envoy admits on 200 alone.
    this.incoming.send({ status: 200, headers, body: '' });
    exchange.finishWork();
  }

  attributeTo(client: Address): void {
    this.incoming.attributeTo(client);
  }

  onEnd(listener: () => void): void {
    this.incoming.onEnd(listener);
  }
}

/** Tells another proxy whether to let a request through. */
export class ForwardAuth {
  private readonly admitter: Admitter;

  constructor(
    private policy: Config,
    store: Store,
    private readonly observer: Observer,
  ) {
    this.admitter = new Admitter(store, observer, Bans.of(store));
  }

  usePolicy(policy: Config): void {
    this.policy = policy;
  }

  close(): void {}

  handle(incoming: Incoming): void {
    const dialect = this.dialectOf(incoming.request);
    const exchange = new Exchange(this.admitter, new ProxyResponder(incoming, dialect));
    const original = this.originalOf(incoming.request, dialect);
    // A proxy may send a part of the body along, which is never read.
    exchange.start(this.policy, original.hasBody ? { ...original, hasBody: false } : original);
  }

  private dialectOf(call: SentRequest): Dialect {
    const { forwardAuth, quotaPath, trustedProxies } = this.policy;
    const dialect = DIALECTS[forwardAuth as ProxyName];
    if (!dialect.routesQuotaPath || quotaPath === undefined || call.fault) return dialect;
    // When the proxy asks about a request, it always names the URI.
    const isRouted =
      dialect.original?.(lastHeaderOf(call)).uri === undefined &&
      matchesStrictly(quotaPath, new PolicyRequest(call, trustedProxies, {}));
    return isRouted ? ROUTED : dialect;
  }

  /** The request that the proxy asks about. Anyone else's call is judged as the request that it is. */
  private originalOf(call: SentRequest, { original }: Dialect): SentRequest {
    if (call.fault) return call;
    if (posesAsCaller(call)) return { ...call, fault: 'BAD_REQUEST' };
    if (!isTrusted(call.peer, 0, this.policy.trustedProxies)) {
      this.observer.ignoredForwardedFor?.(call.peer.text);
      return { ...call, forwardedFor: undefined };
    }
    if (original === undefined) return call;

    const { method, uri, host } = original(lastHeaderOf(call));
    if (!method || !uri) return { ...call, fault: 'NOT_FORWARDED' };
    const [target, authority = host ?? call.authority] = splitTarget(uri) ?? [];
    if (!target || !isAuthority(authority ?? '')) return { ...call, fault: 'BAD_REQUEST' };
    return { ...call, method: method.toUpperCase(), target, authority };
  }
}
