import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import type { TLSSocket } from 'node:tls';
import type { Observer } from '../core/observer.ts';
import { type Address, clientKeyOf } from '../http/address.ts';
import { type Budgets, createBudgets } from './budgets.ts';
import { Edge, type EdgeSettings } from './edge/edge.ts';
import { Holdings } from './holdings.ts';
import { ServerConnection } from './http1/server-connection.ts';
import { Http2ServerConnection } from './http2/server-connection.ts';
import type { Connection, Incoming, ServerState } from './incoming.ts';
import {
  type Endpoint,
  listen,
  listenOnPassed,
  type PassedSocket,
  SOCKET_OPTIONS,
} from './listen.ts';
import { peerOf } from './peer.ts';

// How long the callers of a passed socket have, at a stop, to send a request that is on its way.
const HANDOVER_MS = 1000;

/** A TCP connection that the budgets count. */
interface Accepted {
  readonly tcp: Socket;
  readonly peer: Address;
  readonly holdings: Holdings;
  /** The length of its PROXY header, once that has been read. */
  readonly headerBytes: number;
}

const addressesOf = (socket: Socket): string =>
  `${socket.remoteAddress} ${socket.remotePort} ${socket.localAddress}`;

/** A server of HTTP/1.1 and HTTP/2, within budgets, that can drain. */
export class HttpServer implements ServerState {
  isRetiring = false;
  isDraining = false;
  private readonly server: Server;
  private readonly edge: Edge;
  private isOnPassedSocket = false;
  private readonly connections = new Set<Connection>();
  /**
   * Those that wait for their PROXY header, their turn or their TLS handshake. They go by their
   * addresses, which is all that a TLS socket tells of the one under it.
   */
  private readonly starting = new Map<string, Accepted>();

  constructor(
    edge: EdgeSettings | undefined,
    readonly handler: (incoming: Incoming) => void,
    readonly observer: Observer,
    readonly budgets: Budgets = createBudgets(observer),
  ) {
    const options = { ...SOCKET_OPTIONS, pauseOnConnect: true };
    this.server = createServer(options, (tcp) => this.accept(tcp));
    this.edge = new Edge(edge ?? {}, observer, (socket) => this.serveStarted(socket));
  }

  /** Gives the URL that it serves. */
  async listen(place: Endpoint | PassedSocket): Promise<string> {
    const { server, edge } = this;
    this.isOnPassedSocket = 'fd' in place;
    const address = await ('fd' in place ? listenOnPassed(server, place) : listen(server, place));
    server.on('error', (error) => this.observer.failed?.(error));
    return `${edge.isSecure ? 'https' : 'http'}://${address}`;
  }

  useEdge(settings: EdgeSettings): void {
    this.edge.use(settings);
  }

  /** Serves on, but closes each connection after its next response, so that callers move away. */
  retire(): void {
    this.isRetiring = true;
  }

  /** Takes no new connections, and cuts those that are still busy after `timeoutMs`. */
  async drain(timeoutMs: number): Promise<void> {
    this.retire();
    const closed = once(this.server.close(), 'close');
    // No balancer has moved these callers away, so an idle connection may be about to carry a request.
    const handover = this.isOnPassedSocket
      ? setTimeout(() => this.closeIdle(), HANDOVER_MS)
      : undefined;
    if (handover === undefined) this.closeIdle();
    const deadline = setTimeout(() => {
      for (const { tcp } of this.starting.values()) tcp.destroy();
      for (const connection of this.connections) connection.cut();
    }, timeoutMs);
    await closed;
    clearTimeout(handover);
    clearTimeout(deadline);
  }

  private closeIdle(): void {
    this.isDraining = true;
    for (const { tcp, headerBytes } of this.starting.values())
      if (tcp.bytesRead === headerBytes) tcp.destroy();
    for (const connection of this.connections) connection.advance();
  }

  private accept(tcp: Socket): void {
    this.budgets.time.noteAccept();
    const peer = peerOf(tcp);
    // It has already been reset.
    if (peer === undefined) return void tcp.destroy();
    const accepted = this.count(tcp, peer, 0);
    if (this.edge.isBalancer(peer)) this.startOnceNamed(accepted);
    else this.start(accepted);
  }

  /** A connection counts against its balancer only until the PROXY header has named its client. */
  private startOnceNamed(accepted: Accepted): void {
    const { tcp, peer, holdings } = accepted;
    this.keepWhileStarting(accepted);
    this.edge.findClient(tcp, peer, (client, headerBytes) => {
      this.starting.delete(addressesOf(tcp));
      holdings.close();
      this.start(this.count(tcp, client, headerBytes));
    });
  }

  private count(tcp: Socket, peer: Address, headerBytes: number): Accepted {
    const holdings = new Holdings(this.budgets, clientKeyOf(peer), () => tcp.destroy());
    return { tcp, peer, holdings, headerBytes };
  }

  private start(accepted: Accepted): void {
    const { tcp, peer, holdings } = accepted;
    const { edge, budgets } = this;
    // Otherwise one client's flood of connections would keep the others' from being accepted.
    const mustWait = holdings.isOneOfMany && !budgets.time.hasTime();
    if (!mustWait && !edge.isSecure) {
      this.serve(tcp, accepted);
      return;
    }
    const start = (): void => (edge.isSecure ? edge.secure(tcp, peer) : this.serveStarted(tcp));
    const cancel = mustWait
      ? budgets.time.later(holdings.client, () => tcp.destroyed || start())
      : undefined;
    this.keepWhileStarting(accepted, cancel);
    if (!mustWait) start();
  }

  private keepWhileStarting(accepted: Accepted, cancelTurn?: () => void): void {
    const { tcp, holdings } = accepted;
    const addresses = addressesOf(tcp);
    this.starting.set(addresses, accepted);
    tcp.on('error', () => tcp.destroy());
    tcp.on('close', () => {
      if (this.starting.get(addresses) !== accepted) return;
      this.starting.delete(addresses);
      cancelTurn?.();
      holdings.close();
    });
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
      socket.once('data', (bytes: Buffer) => this.edge.explain(bytes, peer));
      connection = new ServerConnection(
        socket,
        tcp,
        peer,
        holdings,
        this,
        this.edge.isSecure ? undefined : useHttp2,
      );
      this.connections.add(connection);
    }
    socket.on('close', () => this.connections.delete(connection)).resume();
  }
}
