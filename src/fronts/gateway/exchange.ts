import type { ServerResponse } from 'node:http';
import { performance } from 'node:perf_hooks';
import { type Duplex, pipeline } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { Observer } from '../../core/observer.ts';
import { faultAnswer } from '../../http/answers.ts';
import { withCors } from '../../http/cors.ts';
import type { Passage } from '../../http/gate.ts';
import { type HeaderList, quotaHeaders } from '../../http/quota-headers.ts';
import type { WebSocketAwareMessage } from '../../transport/http-server.ts';
import { rawHead, send } from '../../transport/response-caller.ts';
import { type ReceivedHeaders, responseHeaders } from './proxy-headers.ts';

type Controller = Dispatcher.DispatchController;

const HUNG_UP = new Error('the caller hung up');
const NO_BYTES = Buffer.alloc(0);
const PLAIN_TEXT = /^[ -~]+$/;
const TIMEOUTS = ['UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_CONNECT_TIMEOUT', 'ETIMEDOUT'];

/** Relays one answer from the upstream to the caller, at the pace of the slower of them. */
export class Exchange implements Dispatcher.DispatchHandler {
  private readonly sentAt = performance.now();
  /** Set once there is a connection to write the request to. */
  private controller: Controller | undefined = undefined;
  /** Held back until some of the body comes, so that a failure before then is still a 502. */
  private head: HeaderList | undefined = undefined;
  private hungUp = false;
  private relayed = false;

  constructor(
    private readonly response: ServerResponse,
    private readonly passage: Passage,
    private readonly origin: string,
    private readonly observer: Observer,
  ) {
    response.on('close', () => {
      if (this.relayed) return;
      this.hungUp = true;
      this.controller?.abort(HUNG_UP);
    });
  }

  onRequestStart(controller: Controller): void {
    this.controller = controller;
    if (this.hungUp) controller.abort(HUNG_UP);
  }

  onResponseStart(
    controller: Controller,
    status: number,
    received: ReceivedHeaders,
    reason = '',
  ): void {
    if (status < 200) return;
    const coding = received['transfer-encoding'];
    if (coding !== undefined && String(coding).toLowerCase() !== 'chunked') {
      controller.abort(new Error(`its transfer coding is ${coding}`));
      return;
    }
    this.heard(status, received);
    this.response.statusCode = status;
    if (PLAIN_TEXT.test(reason)) this.response.statusMessage = reason;
    if (status === 204) delete received['content-length'];
    this.head = withCors(responseHeaders(received, this.passage.quota), this.passage.cors);
    // These may state the length of a body that they leave out, and undici then misses that body.
    if (status === 204 || status === 304) this.onResponseEnd(controller, {});
    // The first event of a stream may be far off. `flushHeaders` would write the head as UTF-8.
    else if (received['content-length'] === undefined) this.onResponseData(controller, NO_BYTES);
  }

  onResponseData(controller: Controller, chunk: Buffer): void {
    this.writeHead();
    if (this.response.write(chunk) || controller.paused) return;
    controller.pause();
    this.response.once('drain', () => controller.resume());
  }

  onResponseEnd(_: Controller, trailers: ReceivedHeaders): void {
    if (this.relayed) return;
    this.passage.admission.settle((name) => trailers[name]);
    this.writeHead();
    this.relayed = true;
    if (this.response.chunkedEncoding) this.response.addTrailers(trailers);
    this.response.end();
  }

  onRequestUpgrade(
    _: Controller,
    status: number,
    received: ReceivedHeaders,
    upstream: Duplex,
  ): void {
    this.relayed = true;
    this.heard(status, received);
    const { socket: caller, frames } = this.response.req as WebSocketAwareMessage;
    const headers = responseHeaders(received, this.passage.quota);
    headers.push('connection', 'upgrade', 'upgrade', 'websocket');
    caller.write(rawHead(status, headers), 'latin1');
    // Either side may leave at any time, and the pipeline then closes the other.
    pipeline(frames as Duplex, upstream, () => {});
    pipeline(upstream, caller, () => {});
  }

  onResponseError(_: Controller, error: NodeJS.ErrnoException): void {
    if (this.hungUp || this.relayed) return;
    this.relayed = true;
    this.observer.upstreamFailed?.(this.origin, error);
    if (this.response.headersSent) {
      // Only a cut connection tells the caller that the body is incomplete.
      this.response.destroy();
    } else {
      const code = TIMEOUTS.includes(error.code ?? '') ? 'GATEWAY_TIMEOUT' : 'BAD_GATEWAY';
      const { evaluation, admission, quota, cors } = this.passage;
      const mayBeSeen = this.controller !== undefined;
      const headers = mayBeSeen
        ? quota
        : quotaHeaders(admission.cancel(), evaluation.policy.headers);
      const answer = faultAnswer(code, withCors(headers, cors));
      admission.settle(() => undefined, answer.status);
      send(this.response, answer);
    }
  }

  private heard(status: number, headers: ReceivedHeaders): void {
    this.observer.upstreamAnswered?.(this.origin, status, performance.now() - this.sentAt);
    this.passage.admission.settle((name) => headers[name], status);
  }

  private writeHead(): void {
    if (this.head) this.response.writeHead(this.response.statusCode, this.head);
    this.head = undefined;
  }
}
