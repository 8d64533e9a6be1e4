import { once } from 'node:events';
import { createServer, IncomingMessage, type Server, ServerResponse } from 'node:http';
import { createServer as createTlsServer, Server as TlsServer } from 'node:https';
import type { Socket } from 'node:net';
import { type Duplex, PassThrough } from 'node:stream';
import type { Certificate, Endpoint } from '../config/config.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import { faultAnswer, MAX_HEADER_KIB } from '../http/answers.ts';
import { guardBody, hasBody } from './bodies.ts';
import { listen } from './listen.ts';
import { rawHead, send } from './response-caller.ts';

// A load balancer that reuses a connection as we close it gives a 502. Google's waits 600 s.
const KEEP_ALIVE_MS = 620_000;
const HEADERS_TIMEOUT_MS = 60_000;
const MAX_PIPELINED = 128;
const DRAIN_POLL_MS = 50;

export type Handler = (message: IncomingMessage, response: ServerResponse) => void;

/**
 * Lets only a WebSocket leave HTTP. After any other upgrade, such as h2c, a caller could send
 * requests that no limit sees, so those are served as the plain requests that they also are.
 */
export class WebSocketAwareMessage extends IncomingMessage {
  /** What the caller sends after a WebSocket handshake. */
  frames: PassThrough | undefined;
  private upgradeAsked: boolean | undefined;

  get upgrade(): boolean {
    return (
      this.upgradeAsked === true &&
      this.method === 'GET' &&
      this.headers.upgrade?.toLowerCase() === 'websocket' &&
      !hasBody(this)
    );
  }

  set upgrade(asked: boolean) {
    this.upgradeAsked = asked;
  }
}

/** A server that hands over one request of a connection at a time, and can drain. */
export class HttpServer {
  private readonly server: Server;
  private readonly sockets = new Set<Socket>();
  private readonly pipelined = new WeakMap<Socket, { waiting: number }>();
  private draining = false;

  constructor(
    tls: Certificate | undefined,
    private readonly handler: Handler,
    private readonly observer: Observer,
  ) {
    const options = {
      IncomingMessage: WebSocketAwareMessage,
      maxHeaderSize: MAX_HEADER_KIB * 1024,
      keepAliveTimeout: KEEP_ALIVE_MS,
      headersTimeout: HEADERS_TIMEOUT_MS,
      // `readRequest` checks this, and answers in JSON.
      requireHostHeader: false,
      // An upload may take as long as it keeps moving.
      requestTimeout: 0,
    };
    this.server = (tls ? createTlsServer({ ...options, ...tls }) : createServer(options)) as Server;
    // Past a count, node:http would drop headers in silence. Their size bounds them already.
    this.server.maxHeadersCount = 0;
    this.server
      .on('connection', (socket) => this.track(socket))
      .on('secureConnection', (socket) => this.track(socket))
      .on('request', (message, response) => this.takeTurn(message, response))
      .on('checkContinue', (message, response) => this.takeTurn(message, response))
      .on('checkExpectation', (_, response) => this.reject(response, 'BAD_REQUEST'))
      .on('upgrade', (message, socket, head) =>
        this.onUpgrade(message as WebSocketAwareMessage, socket as Socket, head),
      )
      .on('clientError', (error, socket) => this.onMalformed(error, socket));
  }

  /** Gives the URL that it serves. */
  async listen(place: Endpoint): Promise<string> {
    const address = await listen(this.server, place);
    this.server.on('error', (error) => this.observer.failed?.(error));
    return `${this.server instanceof TlsServer ? 'https' : 'http'}://${address}`;
  }

  useCertificate(certificate: Certificate): void {
    if (this.server instanceof TlsServer) this.server.setSecureContext(certificate);
  }

  /** Takes no new connections, and cuts those that are still busy after `timeoutMs`. */
  async drain(timeoutMs: number): Promise<void> {
    this.draining = true;
    const closed = once(this.server.close(), 'close');
    for (const socket of this.sockets) {
      const response = responseOn(socket);
      if (response) response.shouldKeepAlive = false;
    }
    const poll = setInterval(() => {
      this.server.closeIdleConnections();
      // node:http counts a connection that has yet to send anything as busy.
      for (const socket of this.sockets) if (socket.bytesRead === 0) socket.destroy();
    }, DRAIN_POLL_MS);
    const deadline = setTimeout(() => {
      for (const socket of this.sockets) socket.destroy();
    }, timeoutMs);
    await closed;
    clearInterval(poll);
    clearTimeout(deadline);
  }

  private reject(response: ServerResponse, code: FaultCode): void {
    this.observer.rejected?.(code);
    send(response, faultAnswer(code));
  }

  private track(socket: Socket): void {
    this.sockets.add(socket);
    socket.once('close', () => this.sockets.delete(socket));
  }

  /** A pipelined request hears of no hang-up until it has the socket, so it waits for that. */
  private takeTurn(message: IncomingMessage, response: ServerResponse): void {
    if (this.draining) response.shouldKeepAlive = false;
    if (hasBody(message)) guardBody(message, response);
    if (response.socket !== null) {
      this.handler(message, response);
      return;
    }
    const line = this.pipelined.get(message.socket) ?? { waiting: 0 };
    this.pipelined.set(message.socket, line);
    if (line.waiting >= MAX_PIPELINED) {
      this.reject(response, 'TOO_MANY_WAITING');
      return;
    }
    line.waiting++;
    response.once('socket', () => {
      line.waiting--;
      // node:http is still handing the socket over, and would finish a quick response twice.
      process.nextTick(this.handler, message, response);
    });
  }

  /** Gives the handshake a response like any other, to carry a refusal or an error. */
  private onUpgrade(message: WebSocketAwareMessage, socket: Socket, head: Buffer): void {
    socket.on('error', () => socket.destroy());
    if (responseOn(socket)) {
      socket.destroy();
      return;
    }
    // Reading goes on while the handshake waits, or a hang-up would not be seen.
    message.frames = new PassThrough();
    message.frames.write(head);
    socket.pipe(message.frames);
    const response = new ServerResponse(message);
    response.shouldKeepAlive = false;
    response.assignSocket(socket);
    response.on('finish', () => socket.destroySoon());
    socket.on('drain', () => response.emit('drain')).on('end', () => socket.destroySoon());
    this.handler(message, response);
  }

  private onMalformed(error: NodeJS.ErrnoException, socket: Duplex): void {
    const code = faultCodeOf(error);
    if (code) this.observer.rejected?.(code);
    if (code && socket.writable && !responseOn(socket)?.headersSent) {
      const { status, headers, body } = faultAnswer(code, ['connection', 'close']);
      socket.write(rawHead(status, headers) + body);
    }
    socket.destroy();
  }
}

/** Undefined for a broken connection, where there is nobody to answer. */
function faultCodeOf({ code = '' }: NodeJS.ErrnoException): FaultCode | undefined {
  if (code === 'HPE_HEADER_OVERFLOW') return 'HEADERS_TOO_LARGE';
  if (code === 'ERR_HTTP_REQUEST_TIMEOUT') return 'REQUEST_TIMEOUT';
  return code.startsWith('HPE_') && code !== 'HPE_INVALID_EOF_STATE' ? 'BAD_REQUEST' : undefined;
}

/** The response that a socket is busy with. Node's own handler of client errors looks here too. */
function responseOn(socket: Duplex): ServerResponse | null | undefined {
  return (socket as { _httpMessage?: ServerResponse | null })._httpMessage;
}
