import type { ServerResponse } from 'node:http';
import { type Duplex, pipeline } from 'node:stream';
import type { Dispatcher } from 'undici';
import { faultAnswer, rawHead, send } from '../../http/answers.ts';
import type { FrontListener } from '../../http/listener.ts';
import type { HeaderList } from '../../http/quota-headers.ts';
import type { Upstream } from '../../policy/policy.ts';
import { type ReceivedHeaders, responseHeaders } from './proxy-headers.ts';

type Controller = Dispatcher.DispatchController;

const HUNG_UP = new Error('the caller hung up');
const NO_BYTES = Buffer.alloc(0);
const PLAIN_TEXT = /^[ -~]+$/;
const TIMEOUTS = ['UND_ERR_HEADERS_TIMEOUT', 'UND_ERR_CONNECT_TIMEOUT', 'ETIMEDOUT'];

/** Relays one answer from the upstream to the caller, at the pace of the slower of them. */
export class Exchange implements Dispatcher.DispatchHandler {
  private readonly response: ServerResponse;
  private readonly quota: HeaderList;
  private readonly upstream: Upstream;
  private readonly listener: FrontListener;
  private controller: Controller | undefined = undefined;
  private hungUp = false;
  private relayed = false;

  constructor(
    response: ServerResponse,
    quota: HeaderList,
    upstream: Upstream,
    listener: FrontListener,
  ) {
    this.response = response;
    this.quota = quota;
    this.upstream = upstream;
    this.listener = listener;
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

  onResponseStart(_: Controller, status: number, received: ReceivedHeaders, reason = ''): void {
    if (status < 200) return;
    const headers = responseHeaders(received, this.quota);
    if (PLAIN_TEXT.test(reason)) this.response.statusMessage = reason;
    this.response.writeHead(status, headers);
    // The first event of a stream may be far off. `flushHeaders` would write the head as UTF-8.
    if (received['content-length'] === undefined) this.response.write(NO_BYTES);
  }

  onResponseData(controller: Controller, chunk: Buffer): void {
    if (this.response.write(chunk) || controller.paused) return;
    controller.pause();
    this.response.once('drain', () => controller.resume());
  }

  onResponseEnd(_: Controller, trailers: ReceivedHeaders): void {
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
    const caller = this.response.req.socket;
    const headers = responseHeaders(received, this.quota);
    headers.push('connection', 'upgrade', 'upgrade', 'websocket');
    caller.write(rawHead(status, headers), 'latin1');
    // Either side may leave at any time, and the pipeline then closes the other.
    pipeline(caller, upstream, () => {});
    pipeline(upstream, caller, () => {});
  }

  onResponseError(_: Controller, error: NodeJS.ErrnoException): void {
    this.relayed = true;
    if (this.hungUp) return;
    // A 304 may state the length of a body that it leaves out, and undici then misses that body.
    if (this.response.statusCode === 304) {
      this.response.end();
      return;
    }
    this.listener.upstreamFailed(this.upstream, error);
    if (this.response.headersSent) {
      // Only a cut connection tells the caller that the body is incomplete.
      this.response.destroy();
    } else {
      const code = TIMEOUTS.includes(error.code ?? '') ? 'GATEWAY_TIMEOUT' : 'BAD_GATEWAY';
      send(this.response, faultAnswer(code, this.quota));
    }
  }
}
