import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { createServer as createTlsServer, Server as TlsServer } from 'node:tls';
import type { Observer } from '../../core/observer.ts';
import { type Address, clientKeyOf } from '../../http/address.ts';
import { type Budgets, createBudgets } from '../budgets.ts';
import { Holdings } from '../holdings.ts';
import type { Incoming } from '../incoming.ts';
import { type Certificate, type Endpoint, listen, SOCKET_OPTIONS } from '../listen.ts';
import { peerOf } from '../peer.ts';
import { ServerConnection, type ServerState } from './server-connection.ts';
import { STALL_MS } from './server-request.ts';

/** A TCP connection that the budgets count. */
interface Accepted {
  readonly tcp: Socket;
  readonly peer: Address;
  readonly holdings: Holdings;
}

const addressesOf = (socket: Socket): string =>
  `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

/** An HTTP/1.1 server, with a limit on its connections, that can drain. */
export class HttpServer implements ServerState {
  isRetiring = false;
  isDraining = false;
  private readonly server: Server;
  private readonly connections = new Set<ServerConnection>();
  /** By their addresses, which is all that a TLS socket tells of the one under it. */
  private readonly handshakes = new Map<string, Accepted>();

  constructor(
    tls: Certificate | undefined,
    readonly handler: (incoming: Incoming) => void,
    readonly observer: Observer,
    readonly budgets: Budgets = createBudgets(observer),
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
      : createServer(SOCKET_OPTIONS, (socket) => this.serve(socket, this.accept(socket)));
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
    for (const { tcp } of this.handshakes.values()) if (tcp.bytesRead === 0) tcp.destroy();
    for (const connection of this.connections) connection.advance();
    const deadline = setTimeout(() => {
      for (const { tcp } of this.handshakes.values()) tcp.destroy();
      for (const connection of this.connections) connection.cut();
    }, timeoutMs);
    await closed;
    clearTimeout(deadline);
  }

  /** Undefined if the connection has already been reset. */
  private accept(tcp: Socket): Accepted | undefined {
    const peer = peerOf(tcp);
    if (peer === undefined) return void tcp.destroy();
    const holdings = new Holdings(this.budgets, clientKeyOf(peer), () => tcp.destroy());
    return { tcp, peer, holdings };
  }

  private awaitHandshake(tcp: Socket): void {
    const [addresses, accepted] = [addressesOf(tcp), this.accept(tcp)];
    if (accepted === undefined) return;
    this.handshakes.set(addresses, accepted);
    tcp.on('close', () => {
      if (this.handshakes.get(addresses) !== accepted) return;
      this.handshakes.delete(addresses);
      accepted.holdings.close();
    });
  }

  private serveSecurely(socket: Socket): void {
    const addresses = addressesOf(socket);
    this.serve(socket, this.handshakes.get(addresses));
    this.handshakes.delete(addresses);
  }

  private serve(socket: Socket, accepted: Accepted | undefined): void {
    if (accepted === undefined) {
      socket.destroy();
      return;
    }
    const { tcp, peer, holdings } = accepted;
    // Only now, since a peer who leaves during a handshake is owed nothing.
    socket.allowHalfOpen = true;
    if (tcp !== socket) tcp.on('error', () => socket.destroy());
    const connection = new ServerConnection(socket, tcp, peer, holdings, this);
    this.connections.add(connection);
    socket.on('close', () => this.connections.delete(connection));
  }
}
