import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable } from 'node:stream';
import type { Observer } from '../../core/observer.ts';
import type { Store } from '../../core/store.ts';
import { Gate, type Passage } from '../../http/gate.ts';
import type { Policy } from '../../policy/policy.ts';
import type { Upstream } from '../../policy/settings.ts';
import { hasBody } from '../../transport/bodies.ts';
import type { WebSocketAwareMessage } from '../../transport/http-server.ts';
import { readRequest } from '../../transport/incoming.ts';
import { ResponseCaller } from '../../transport/response-caller.ts';
import { Exchange } from './exchange.ts';
import { Pools } from './pools.ts';
import { requestHeaders } from './proxy-headers.ts';
import { openLateUpload, openUpload } from './upload.ts';

/** A reverse proxy that forwards what its policy admits. */
export class Gateway {
  private readonly gate: Gate;
  private readonly pools = new Pools();

  constructor(
    private policy: Policy,
    store: Store,
    private readonly observer: Observer,
  ) {
    this.gate = new Gate(store, observer);
  }

  /** Requests that have already arrived finish under the old policy. */
  usePolicy(policy: Policy): void {
    this.policy = policy;
    this.pools.keepOnly(policy.routes?.map(({ upstream }) => upstream) ?? []);
  }

  close(): void {
    this.pools.keepOnly([]);
  }

  handle(message: IncomingMessage, response: ServerResponse): void {
    const caller = new ResponseCaller(response);
    try {
      this.gate.pass(this.policy, readRequest(message), caller, (passage) => {
        if (!hasBody(message)) this.forward(passage, null, response);
        else if (passage.admission.delayMs === 0)
          this.forward(passage, openUpload(message, response), response);
        else {
          openLateUpload(message, response)
            .then((body) => body && this.forward(passage, body, response))
            .catch((error) => this.gate.fail(caller, error));
        }
      });
    } catch (error) {
      this.gate.fail(caller, error);
    }
  }

  private forward(passage: Passage, body: Readable | null, response: ServerResponse): void {
    const { request } = passage.evaluation;
    const { method, target: path } = request.sent;
    const upstream = passage.evaluation.upstream as Upstream;
    const message = response.req as WebSocketAwareMessage;
    const headers = requestHeaders(message, request, upstream);
    const upgrade = message.upgrade ? 'websocket' : null;
    const exchange = new Exchange(response, passage, upstream.origin, this.observer);
    this.pools.get(upstream).dispatch({ method, path, headers, body, upgrade }, exchange);
  }
}
