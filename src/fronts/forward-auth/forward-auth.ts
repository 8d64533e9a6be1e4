import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Store } from '../../core/store.ts';
import { type FaultCode, type HttpAnswer, MAX_PATH_LENGTH } from '../../http/answers.ts';
import { ResponseCaller } from '../../http/caller.ts';
import { isAuthority, splitTarget } from '../../http/incoming.ts';
import type { FrontListener } from '../../http/listener.ts';
import { arrivalOf, PolicyGate } from '../../http/policy-gate.ts';
import type { Policy, ProxyName } from '../../policy/policy.ts';
import { PolicyRequest } from '../../policy/request.ts';
import { DIALECTS, type Dialect } from './dialects.ts';

class ProxyCaller extends ResponseCaller {
  private readonly dialect: Dialect;

  constructor(response: ServerResponse, dialect: Dialect) {
    super(response);
    this.dialect = dialect;
  }

  override send(answer: HttpAnswer): void {
    super.send(this.dialect.deny(answer));
  }
}

/** Tells another proxy whether to let a request through. */
export class ForwardAuth {
  private policy: Policy;
  private readonly gate: PolicyGate;
  private readonly listener: FrontListener;

  constructor(policy: Policy, store: Store, listener: FrontListener) {
    this.policy = policy;
    this.gate = new PolicyGate(store, listener);
    this.listener = listener;
  }

  usePolicy(policy: Policy): void {
    this.policy = policy;
  }

  close(): void {}

  handle(message: IncomingMessage, response: ServerResponse): void {
    const { policy, gate } = this;
    const dialect = DIALECTS[policy.forwardAuth as ProxyName];
    const caller = new ProxyCaller(response, dialect);
    try {
      const request = this.originalOf(message, dialect);
      if (typeof request === 'string') gate.reject(caller, request);
      else if (request.path.length > MAX_PATH_LENGTH) gate.reject(caller, 'PATH_TOO_LONG');
      else {
        gate.judge(policy, request, caller, (quota) => {
          // Envoy admits on 200 alone.
          response.writeHead(200, [...quota, 'content-length', '0']).end();
        });
      }
    } catch (error) {
      gate.fail(caller, error);
    }
  }

  /** The request that the proxy asks about. Anyone else's call is judged as the request that it is. */
  private originalOf(message: IncomingMessage, { original }: Dialect): PolicyRequest | FaultCode {
    const arrival = arrivalOf(message, this.policy);
    if (arrival === undefined) return 'BAD_REQUEST';
    const { request: call, peer, trusted } = arrival;
    if (!trusted) this.listener.ignoredForwardedFor(peer);
    if (!trusted || original === undefined) return call;

    // A proxy that adds its header after a client's own has the last word.
    const { method, uri, host } = original((name) => call.headers(name).at(-1));
    if (!method || !uri) return 'NOT_FORWARDED';
    const [target, authority = host ?? call.authority] = splitTarget(uri) ?? [];
    if (target === undefined || !isAuthority(authority ?? '')) return 'BAD_REQUEST';
    return new PolicyRequest(
      method.toUpperCase(),
      target,
      authority,
      call.address,
      message.rawHeaders,
    );
  }
}
