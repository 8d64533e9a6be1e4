import type { Config, ProxyName } from '../../config/config.ts';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import { callerHeaders } from '../../gate/caller-headers.ts';
import { Gate } from '../../gate/gate.ts';
import type { Caller } from '../../gate/responder.ts';
import { isTrusted } from '../../http/address.ts';
import { faultAnswer, type HttpAnswer } from '../../http/answers.ts';
import { hyphenated, valuesOfHeader } from '../../http/headers.ts';
import { isAuthority, splitTarget } from '../../http/target.ts';
import type { SentRequest } from '../../policy/request.ts';
import type { Exchange } from '../../transport/http1/server-request.ts';
import { DIALECTS, type Dialect } from './dialects.ts';

const NAMES_OF_CALLER = ['x-weirgate-consumer', 'x-weirgate-tenant', 'x-weirgate-plan'];

/** The proxy replaces a caller's own only under our spelling, and may drop ours if Connection names it. */
function posesAsCaller({ rawHeaders }: SentRequest): boolean {
  const names = rawHeaders.filter((_, i) => i % 2 === 0);
  return (
    names.some((name) => /[_.]/.test(name) && NAMES_OF_CALLER.includes(hyphenated(name))) ||
    valuesOfHeader(rawHeaders, 'connection').some((list) => /x-weirgate-/i.test(list))
  );
}

/** The proxy, which gets each refusal in the form that it passes on. */
class ProxyCaller implements Caller {
  status = 0;

  constructor(
    private readonly exchange: Exchange,
    private readonly dialect: Dialect,
  ) {}

  get gone(): boolean {
    return this.exchange.gone;
  }

  send(answer: HttpAnswer): void {
    this.status = answer.status;
    this.exchange.send(this.dialect.deny(answer));
  }

  fail(): void {
    this.send(faultAnswer('INTERNAL_ERROR'));
  }

  onGone(listener: () => void): () => void {
    return this.exchange.onGone(listener);
  }

  onEnd(listener: () => void): void {
    this.exchange.onEnd(listener);
  }
}

/** Tells another proxy whether to let a request through. */
export class ForwardAuth {
  private readonly gate: Gate;

  constructor(
    private policy: Config,
    store: Store,
    private readonly observer: Observer,
  ) {
    this.gate = new Gate(store, observer);
  }

  usePolicy(policy: Config): void {
    this.policy = policy;
  }

  close(): void {}

  handle(exchange: Exchange): void {
    const { policy, gate } = this;
    const dialect = DIALECTS[policy.forwardAuth as ProxyName];
    const caller = new ProxyCaller(exchange, dialect);
    try {
      gate.pass(
        policy,
        this.originalOf(exchange.request, dialect),
        caller,
        ({ quota, evaluation }) => {
          const told = callerHeaders(evaluation.request);
          // An empty one replaces a caller's own, where a proxy leaves that for want of ours.
          const empty = NAMES_OF_CALLER.filter(
            (name) => !told.some((text, i) => i % 2 === 0 && text === name),
          ).flatMap((name) => [name, '']);
          // Envoy admits on 200 alone.
          exchange.send({
            status: 200,
            headers: [...quota, ...told, ...empty, 'content-length', '0'],
            body: '',
          });
        },
      );
    } catch (error) {
      gate.fail(caller, error);
    }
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

    // A proxy that adds its header after a client's own has the last word.
    const { method, uri, host } = original((name) => valuesOfHeader(call.rawHeaders, name).at(-1));
    if (!method || !uri) return { ...call, fault: 'NOT_FORWARDED' };
    const [target, authority = host ?? call.authority] = splitTarget(uri) ?? [];
    if (!target || !isAuthority(authority ?? '')) return { ...call, fault: 'BAD_REQUEST' };
    return { ...call, method: method.toUpperCase(), target, authority };
  }
}
