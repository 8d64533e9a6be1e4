import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Config, ProxyName } from '../../config/config.ts';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import type { HttpAnswer } from '../../http/answers.ts';
import { Gate } from '../../http/gate.ts';
import { isAuthority, splitTarget } from '../../http/target.ts';
import { isTrusted } from '../../policy/address.ts';
import { valuesOfHeader } from '../../policy/headers.ts';
import type { SentRequest } from '../../policy/request.ts';
import { readRequest } from '../../transport/incoming.ts';
import { ResponseCaller } from '../../transport/response-caller.ts';
import { DIALECTS, type Dialect } from './dialects.ts';

class ProxyCaller extends ResponseCaller {
  constructor(
    response: ServerResponse,
    private readonly dialect: Dialect,
  ) {
    super(response);
  }

  override send(answer: HttpAnswer): void {
    super.send(this.dialect.deny(answer));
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

  handle(message: IncomingMessage, response: ServerResponse): void {
    const { policy, gate } = this;
    const dialect = DIALECTS[policy.forwardAuth as ProxyName];
    const caller = new ProxyCaller(response, dialect);
    try {
      gate.pass(policy, this.originalOf(readRequest(message), dialect), caller, ({ quota }) => {
        // Envoy admits on 200 alone.
        response.writeHead(200, [...quota, 'content-length', '0']).end();
      });
    } catch (error) {
      gate.fail(caller, error);
    }
  }

  /** The request that the proxy asks about. Anyone else's call is judged as the request that it is. */
  private originalOf(call: SentRequest, { original }: Dialect): SentRequest {
    if (call.fault) return call;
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
