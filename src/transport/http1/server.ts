import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, Server as TlsServer } from 'node:tls';
import type { Certificate, Endpoint } from '../../config/config.ts';
import type { Observer } from '../../core/observer.ts';
import { ConnectionLimit } from '../connection-limit.ts';
import { listen } from '../listen.ts';
import { peerOf } from '../peer.ts';
import { ServerConnection, type ServerState } from './server-connection.ts';
import { type Exchange, STALL_MS } from './server-request.ts';

/** TCP's own probes find a peer that has died under a quiet stream. */
export const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 };

const addressesOf = (socket: Socket): string =>
  `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

/** An HTTP/1.1 server, with a limit on its connections, that can drain. */
export class HttpServer implements ServerState {
  isRetiring = false;
  isDraining = false;
  private readonly server: Server;
  private readonly connections = new Set<ServerConnection>();
  /** By their addresses, which is all that a TLS socket tells of the one under it. */
  private readonly handshakes = new Map<string, Socket>();

  constructor(
    tls: Certificate | undefined,
    readonly handler: (exchange: Exchange) => void,
    readonly observer: Observer,
    readonly limit = new ConnectionLimit(observer),
  ) {
    this.server = tls
      ? createTlsServer({
          ...SOCKET_OPTIONS,
          ...tls,
          ALPNProtocols: ['http/1.1'],
          handshakeTimeout: STALL_MS,
        })
          .on('connection', (tcp: Socket) => this.awaitHandshake(tcp))
          .on('secureConnection', (socket) => this.serveSecurely(socket))
          .on('tlsClientError', (_, socket) => socket.destroy())
      : createServer(SOCKET_OPTIONS, (socket) => this.serve(socket, socket));
    this.server.prependListener('connection', (tcp) => this.limit.addCaller(tcp));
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

  /** Serves on, but closes each connection after its next response, so that callers move away. */
  retire(): void {
    this.isRetiring = true;
  }

  /** Takes no new connections, and cuts those that are still busy after `timeoutMs`. */
  async drain(timeoutMs: number): Promise<void> {
    this.retire();
    this.isDraining = true;
    const closed = once(this.server.close(), 'close');
    for (const tcp of this.handshakes.values()) if (tcp.bytesRead === 0) tcp.destroy();
    for (const connection of this.connections) connection.advance();
    const deadline = setTimeout(() => {
      for (const socket of this.limit.callers.open) socket.destroy();
    }, timeoutMs);
    await closed;
    clearTimeout(deadline);
  }

  private awaitHandshake(tcp: Socket): void {
    const addresses = addressesOf(tcp);
    this.handshakes.set(addresses, tcp);
    tcp.on(
      'close',
      () => this.handshakes.get(addresses) === tcp && this.handshakes.delete(addresses),
    );
  }

  private serveSecurely(socket: Socket): void {
    const addresses = addressesOf(socket);
    this.serve(socket, this.handshakes.get(addresses));
    this.handshakes.delete(addresses);
  }

  private serve(socket: Socket, tcp: Socket | undefined): void {
    const peer = peerOf(socket);
    // Either is missing only if the connection has already been reset.
    if (peer === undefined || tcp === undefined) {
      socket.destroy();
      return;
    }
    // Only now, since a peer who leaves during a handshake is owed nothing.
    socket.allowHalfOpen = true;
    if (tcp !== socket) tcp.on('error', () => socket.destroy());
    const connection = new ServerConnection(socket, tcp, peer, this);
    this.connections.add(connection);
    socket.on('close', () => this.connections.delete(connection));
  }
}
