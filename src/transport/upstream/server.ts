import type { LookupFunction, OnReadOpts, Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import type { Observer } from '../../core/observer.ts';
import type { ConnectionLimit } from '../connection-limit.ts';
import type { Carrier } from './attempt.ts';
import { type ConnectionPool, UpstreamConnection } from './connection.ts';
import { Dialer } from './dialer.ts';
import { Http2Sessions } from './http2-sessions.ts';
import type { UpstreamTls, UpstreamUrl } from './settings.ts';
import { Stalls } from './stalls.ts';

// Each new connection looks the name up again, so this is how long a move can go unnoticed.
const LONGEST_USE_OF_NAME_MS = 30_000;
const PROBE_EVERY_MS = 1000;
const PROBE_TIMEOUT_MS = 5000;
const OUR_OWN_FAULTS = ['EMFILE', 'ENFILE', 'ENOBUFS', 'ENOMEM', 'EADDRNOTAVAIL'];

/** What all upstream servers share. */
export interface Network {
  readonly observer: Observer;
  readonly limit: ConnectionLimit;
  readonly lookup?: LookupFunction | undefined;
}

/** One upstream server: its idle connections, and whether it takes new ones. */
export class UpstreamServer implements ConnectionPool {
  readonly origin: string;
  readonly authority: string;
  inFlight = 0;
  isUp = true;
  /** Whether it has ever answered in gRPC. Any caller can say that a request is gRPC. */
  speaksGrpc = false;
  readonly stalls = new Stalls();
  /** The most recently used comes last. */
  private readonly idle: UpstreamConnection[] = [];
  private readonly dialer: Dialer;
  private readonly sessions: Http2Sessions;
  private probe: NodeJS.Timeout | undefined = undefined;
  private isClosed = false;

  constructor(
    url: UpstreamUrl,
    tls: UpstreamTls,
    private readonly network: Network,
  ) {
    this.origin = url.origin;
    this.authority = url.host;
    this.dialer = new Dialer(url, tls, network.lookup);
    this.sessions = new Http2Sessions({
      isSecure: url.isSecure,
      longestUseMs: this.dialer.isNamed ? LONGEST_USE_OF_NAME_MS : Number.POSITIVE_INFINITY,
      // A server that lacks HTTP/2 would fail a handshake that offers nothing else, and pass for down.
      dial: (onReady) => this.open(['h2', 'http/1.1'], undefined, onReady),
      onConnectError: (error) => this.noteConnectError(error),
      idleSockets: network.limit.idleUpstreams,
    });
  }

  stream(connectTimeoutMs: number): Carrier {
    return this.sessions.stream(connectTimeoutMs);
  }

  /** An idle connection if one was used within `maxIdleMs`, and otherwise a new one. */
  connection(maxIdleMs: number, connectTimeoutMs: number): UpstreamConnection {
    const latest = this.idle.at(-1);
    const isFit =
      latest && !latest.socket.destroyed && performance.now() - latest.idleSince < maxIdleMs;
    if (isFit) this.idle.pop();
    // The new one will take its place, or requests that need new ones would pile them up.
    else this.idle[0]?.close();
    const connection = isFit ? latest : new UpstreamConnection(this, connectTimeoutMs);
    this.network.limit.idleUpstreams.delete(connection.socket);
    return connection;
  }

  dial(onread: OnReadOpts, onReady: () => void): Socket {
    return this.open(['http/1.1'], onread, onReady);
  }

  takeBack(connection: UpstreamConnection): boolean {
    const age = connection.idleSince - connection.openedAt;
    if (this.isClosed || (this.dialer.isNamed && age > LONGEST_USE_OF_NAME_MS)) return false;
    this.idle.push(connection);
    if (!connection.socket.destroyed) this.network.limit.idleUpstreams.add(connection.socket);
    return true;
  }

  forget(connection: UpstreamConnection, connectError: NodeJS.ErrnoException | undefined): void {
    const at = this.idle.indexOf(connection);
    if (at !== -1) this.idle.splice(at, 1);
    if (connectError) this.noteConnectError(connectError);
  }

  /** Requests in flight go on, and their connections close after them. */
  close(): void {
    this.isClosed = true;
    clearInterval(this.probe);
    this.sessions.close();
    for (const connection of this.idle.splice(0)) connection.close();
  }

  private open(protocols: string[], onread: OnReadOpts | undefined, onReady: () => void): Socket {
    const dialledAt = performance.now();
    const socket = this.dialer.dial(protocols, onread, () => {
      this.stalls.noteConnected(dialledAt);
      this.report(undefined);
      onReady();
    });
    this.network.limit.addUpstream(socket);
    return socket;
  }

  private noteConnectError(error: NodeJS.ErrnoException): void {
    if (!OUR_OWN_FAULTS.includes(error.code ?? '')) this.report(error);
  }

  private report(connectError: Error | undefined): void {
    if (this.isClosed || this.isUp === (connectError === undefined)) return;
    this.isUp = !this.isUp;
    this.dialer.forgetSession();
    this.network.observer.upstreamChanged?.(this.origin, connectError);
    clearInterval(this.probe);
    if (this.isUp) return;
    // A server that has only HTTP/2 fails a handshake for HTTP/1.1.
    const probe = (): unknown =>
      this.sessions.wasUsed
        ? this.sessions.open(PROBE_TIMEOUT_MS)
        : new UpstreamConnection(this, PROBE_TIMEOUT_MS);
    this.probe = setInterval(probe, PROBE_EVERY_MS);
    this.probe.unref();
  }
}
