import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import {
  createServer as createTlsServer,
  type TLSSocket,
  type Server as TlsServer,
} from 'node:tls';
import type { Observer } from '../core/observer.ts';
import { type Address, clientKeyOf } from '../http/address.ts';
import { type Budgets, createBudgets } from './budgets.ts';
import { Holdings } from './holdings.ts';
import { ServerConnection } from './http1/server-connection.ts';
import { Http2ServerConnection } from './http2/server-connection.ts';
import { type Connection, type Incoming, type ServerState, STALL_MS } from './incoming.ts';
import { type Certificate, type Endpoint, listen, SOCKET_OPTIONS } from './listen.ts';
import { peerOf } from './peer.ts';

/** A TCP connection that the budgets count. */
interface Accepted {
  readonly tcp: Socket;
  readonly peer: Address;
  readonly holdings: Holdings;
}

const addressesOf = (socket: Socket): string =>
  `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

/** A server of HTTP/1.1 and HTTP/2, within budgets, that can drain. */
export class HttpServer implements ServerState {
  isRetiring = false;
  isDraining = false;
  private readonly server: Server;
  /** It does not listen, but is handed each connection. */
  private readonly tls: TlsServer | undefined;
  private readonly connections = new Set<Connection>();
  /**
   * Those that wait for their turn or for their TLS handshake. They go by their addresses, which
   * is all that a TLS socket tells of the one under it.
   */
  private readonly starting = new Map<string, Accepted>();

  constructor(
    certificate: Certificate | undefined,
    readonly handler: (incoming: Incoming) => void,
    readonly observer: Observer,
    readonly budgets: Budgets = createBudgets(observer),
  ) {
    const options = { ...SOCKET_OPTIONS, pauseOnConnect: true };
    this.server = createServer(options, (tcp) => this.accept(tcp));
    this.tls =
      certificate &&
      createTlsServer({
        ...certificate,
        ALPNProtocols: ['h2', 'http/1.1'],
        handshakeTimeout: STALL_MS,
      })
        .on('secureConnection', (socket) => this.serveStarted(socket))
        .on('tlsClientError', (_, socket) => socket.destroy());
  }

  /** Gives the URL that it serves. */
  async listen(place: Endpoint): Promise<string> {
    const address = await listen(this.server, place);
    this.server.on('error', (error) => this.observer.failed?.(error));
    return `${this.tls ? 'https' : 'http'}://${address}`;
  }

  useCertificate(certificate: Certificate): void {
    this.tls?.setSecureContext(certificate);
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
    for (const { tcp } of this.starting.values()) if (tcp.bytesRead === 0) tcp.destroy();
    for (const connection of this.connections) connection.advance();
    const deadline = setTimeout(() => {
      for (const { tcp } of this.starting.values()) tcp.destroy();
      for (const connection of this.connections) connection.cut();
    }, timeoutMs);
    await closed;
    clearTimeout(deadline);
  }

  private accept(tcp: Socket): void {
    const { time } = this.budgets;
    time.noteAccept();
    const peer = peerOf(tcp);
    // It has already been reset.
    if (peer === undefined) return void tcp.destroy();
    const client = clientKeyOf(peer);
    const accepted = {
      tcp,
      peer,
      holdings: new Holdings(this.budgets, client, () => tcp.destroy()),
    };
    // Otherwise one client's flood of connections would keep the others' from being accepted.
    const mustWait = accepted.holdings.isOneOfMany && !time.hasTime();
    if (!mustWait && this.tls === undefined) this.serve(tcp, accepted);
    else this.start(accepted, mustWait);
  }

  private start(accepted: Accepted, mustWait: boolean): void {
    const { tcp, holdings } = accepted;
    const addresses = addressesOf(tcp);
    const start = (): unknown => this.tls?.emit('connection', tcp) ?? this.serveStarted(tcp);
    const cancel = mustWait
      ? this.budgets.time.later(holdings.client, () => tcp.destroyed || start())
      : undefined;
    this.starting.set(addresses, accepted);
    tcp.on('close', () => {
      if (this.starting.get(addresses) !== accepted) return;
      this.starting.delete(addresses);
      cancel?.();
      holdings.close();
    });
    if (!mustWait) start();
  }

  private serveStarted(socket: Socket): void {
    const addresses = addressesOf(socket);
    const accepted = this.starting.get(addresses);
    this.starting.delete(addresses);
    if (accepted) this.serve(socket, accepted);
    else socket.destroy();
  }

  private serve(socket: Socket, accepted: Accepted): void {
    const { tcp, peer, holdings } = accepted;
    // Only now, since a peer who leaves during a handshake is owed nothing.
    socket.allowHalfOpen = true;
    if (tcp !== socket) tcp.on('error', () => socket.destroy());
    let connection: Connection;
    const useHttp2 = (received?: Buffer): void => {
      this.connections.delete(connection);
      connection = new Http2ServerConnection(socket, peer, holdings, this, received);
      this.connections.add(connection);
    };
    if ((socket as TLSSocket).alpnProtocol === 'h2') {
      useHttp2();
    } else {
      connection = new ServerConnection(
        socket,
        tcp,
        peer,
        holdings,
        this,
        this.tls ? undefined : useHttp2,
      );
      this.connections.add(connection);
    }
    socket.on('close', () => this.connections.delete(connection)).resume();
  }
}
