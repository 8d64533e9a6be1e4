import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import type { Store } from '../../core/store.ts';
import { type FaultCode, type HttpAnswer, MAX_PATH_LENGTH } from '../../http/answers.ts';
import { hasBody } from '../../http/bodies.ts';
import { type Caller, ResponseCaller } from '../../http/caller.ts';
import { corsHeaders, preflightHeaders, withCors } from '../../http/cors.ts';
import type { FrontListener } from '../../http/listener.ts';
import { arrivalOf, PolicyGate } from '../../http/policy-gate.ts';
import type { HeaderList } from '../../http/quota-headers.ts';
import type { WebSocketAwareMessage } from '../../http/server.ts';
import { type Policy, upstreamFor } from '../../policy/policy.ts';
import { Exchange } from './exchange.ts';
import { Pools } from './pools.ts';
import { requestHeaders } from './proxy-headers.ts';
import { openLateUpload, openUpload } from './upload.ts';

/** A caller that may be a page on another origin. */
class PageCaller extends ResponseCaller {
  private readonly cors: HeaderList;

  constructor(response: ServerResponse, cors: HeaderList) {
    super(response);
    this.cors = cors;
  }

  override send(answer: HttpAnswer): void {
    super.send({ ...answer, headers: withCors(answer.headers, this.cors) });
  }
}

/** A reverse proxy that forwards what its policy admits. */
export class Gateway {
  private policy: Policy;
  private readonly gate: PolicyGate;
  private readonly listener: FrontListener;
  private readonly pools = new Pools();

  constructor(policy: Policy, store: Store, listener: FrontListener) {
    this.policy = policy;
    this.gate = new PolicyGate(store, listener);
    this.listener = listener;
  }

  /** Requests that have already arrived finish under the old policy. */
  usePolicy(policy: Policy): void {
    this.policy = policy;
    this.pools.keepOnly(policy.routes.map(({ upstream }) => upstream));
  }

  close(): void {
    this.pools.keepOnly([]);
  }

  handle(message: IncomingMessage, response: ServerResponse): void {
    const cors = this.policy.cors && corsHeaders(this.policy.cors, message);
    const caller = cors ? new PageCaller(response, cors) : new ResponseCaller(response);
    try {
      const preflight = cors && preflightHeaders(cors, message);
      if (preflight) {
        response.writeHead(204, preflight).end();
        return;
      }
      const fault = this.proxy(message, response, caller, cors);
      if (fault) this.gate.reject(caller, fault);
    } catch (error) {
      this.gate.fail(caller, error);
    }
  }

  /** Gives the fault of a request that does not get as far as its limits. */
  private proxy(
    message: IncomingMessage,
    response: ServerResponse,
    caller: Caller,
    cors: HeaderList | undefined,
  ): FaultCode | undefined {
    const { policy, gate, listener } = this;
    const arrival = arrivalOf(message, policy);
    if (arrival === undefined) return 'BAD_REQUEST';
    const { request, peer, trusted } = arrival;
    if (request.path.length > MAX_PATH_LENGTH) return 'PATH_TOO_LONG';
    const upstream = upstreamFor(policy, request);
    if (upstream === undefined) return 'NO_ROUTE';
    if (!trusted && message.headers['x-forwarded-for']) listener.ignoredForwardedFor(peer);
    const uploads = hasBody(message);

    gate.judge(policy, request, caller, (quota, waited, tab, cancel) => {
      const { method, target: path, authority } = request;
      const headers = requestHeaders(message, { peer, trusted, authority }, upstream);
      const upgrade = (message as WebSocketAwareMessage).upgrade ? 'websocket' : null;
      const forward = (body: Readable | null): void => {
        const exchange = new Exchange(response, quota, upstream, listener, tab, cancel, cors);
        this.pools.get(upstream).dispatch({ method, path, headers, body, upgrade }, exchange);
      };
      if (uploads && waited) {
        openLateUpload(message, response)
          .then((body) => body && forward(body))
          .catch((error) => gate.fail(caller, error));
      } else {
        forward(uploads ? openUpload(message, response) : null);
      }
    });
    return undefined;
  }
}
