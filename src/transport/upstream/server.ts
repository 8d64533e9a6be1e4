import { lookup as systemLookup } from 'node:dns';
import { connect, isIP, type LookupFunction, type OnReadOpts, type Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import { connect as connectTls, createSecureContext, type SecureContext } from 'node:tls';
import type { Observer } from '../../core/observer.ts';
import type { ConnectionLimit } from '../connection-limit.ts';
import { SOCKET_OPTIONS } from '../listen.ts';
import { type ConnectionPool, UpstreamConnection } from './connection.ts';

// Each new connection looks the name up again, so this is how long a move can go unnoticed.
const LONGEST_USE_OF_NAME_MS = 30_000;
const PROBE_EVERY_MS = 1000;
const PROBE_TIMEOUT_MS = 5000;
// Node gives each address of a name 250 ms, which is too little across an ocean.
const EACH_ADDRESS_MS = 1000;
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
  /** The most recently used comes last. */
  private readonly idle: UpstreamConnection[] = [];
  private readonly place: { host: string; port: number };
  private readonly isNamed: boolean;
  private readonly secureContext: SecureContext | undefined;
  private readonly lookup: LookupFunction;
  private session: Buffer | undefined = undefined;
  private probe: NodeJS.Timeout | undefined = undefined;
  private isClosed = false;

  constructor(
    url: URL,
    ca: string | undefined,
    private readonly network: Network,
  ) {
    const isSecure = url.protocol === 'https:';
    const host = url.hostname.replace(/^\[|\]$/g, '');
    this.origin = url.origin;
    this.authority = url.host;
    this.place = { host, port: Number(url.port || (isSecure ? 443 : 80)) };
    this.isNamed = isIP(host) === 0;
    this.secureContext = isSecure ? createSecureContext(ca ? { ca } : {}) : undefined;
    this.lookup = withLastKnownAddresses(network.lookup ?? systemLookup);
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
    const { place, secureContext, session, lookup } = this;
    const options = { ...place, onread, lookup, autoSelectFamilyAttemptTimeout: EACH_ADDRESS_MS };
    // The certificate is checked against this name, and never the Host that a caller chose.
    const name = this.isNamed ? { servername: place.host } : {};
    const socket = secureContext
      ? connectTls({ ...options, ...name, secureContext, session, ALPNProtocols: ['http/1.1'] })
      : connect(options);
    this.network.limit.addUpstream(socket);
    return socket
      .on('session', (ticket: Buffer) => {
        this.session = ticket;
      })
      .once(secureContext ? 'secureConnect' : 'connect', () => {
        socket.setNoDelay().setKeepAlive(true, SOCKET_OPTIONS.keepAliveInitialDelay);
        this.report(undefined);
        onReady();
      });
  }

  takeBack(connection: UpstreamConnection): boolean {
    const age = connection.idleSince - connection.openedAt;
    if (this.isClosed || (this.isNamed && age > LONGEST_USE_OF_NAME_MS)) return false;
    this.idle.push(connection);
    if (!connection.socket.destroyed) this.network.limit.idleUpstreams.add(connection.socket);
    return true;
  }

  forget(connection: UpstreamConnection, connectError: NodeJS.ErrnoException | undefined): void {
    const at = this.idle.indexOf(connection);
    if (at !== -1) this.idle.splice(at, 1);
    if (connectError && !OUR_OWN_FAULTS.includes(connectError.code ?? ''))
      this.report(connectError);
  }

  /** Requests in flight go on, and their connections close after them. */
  close(): void {
    this.isClosed = true;
    clearInterval(this.probe);
    for (const connection of this.idle.splice(0)) connection.close();
  }

  private report(connectError: Error | undefined): void {
    if (this.isClosed || this.isUp === (connectError === undefined)) return;
    this.isUp = !this.isUp;
    this.session = undefined;
    this.network.observer.upstreamChanged?.(this.origin, connectError);
    clearInterval(this.probe);
    if (this.isUp) return;
    this.probe = setInterval(() => new UpstreamConnection(this, PROBE_TIMEOUT_MS), PROBE_EVERY_MS);
    this.probe.unref();
  }
}

/** Gives a name's last addresses while the resolver does not answer. */
function withLastKnownAddresses(lookup: LookupFunction): LookupFunction {
  let last: Parameters<Parameters<LookupFunction>[2]> | undefined;
  return (name, options, done) =>
    lookup(name, options, (...answer) => {
      if (answer[0] === null) last = answer;
      done(...(answer[0]?.code === 'EAI_AGAIN' && last ? last : answer));
    });
}
