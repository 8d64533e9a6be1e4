// This folder has what comes on a connection before its HTTP: a balancer's PROXY header, and TLS.
import type { Socket } from 'node:net';
import {
  createServer as createTlsServer,
  type TLSSocket,
  type Server as TlsServer,
} from 'node:tls';
import type { Observer, ProtocolMismatch } from '../../core/observer.ts';
import { type Address, isTrusted, type Trust } from '../../http/address.ts';
import { STALL_MS } from '../incoming.ts';
import type { Certificate } from '../listen.ts';
import { Certificates } from './certificates.ts';
import { beginsAsTls, readServerName } from './client-hello.ts';
import { peek } from './peek.ts';
import { hasProxySignature, readProxyHeader } from './proxy-protocol.ts';

const PROXY_HEADER_MS = 10_000;
// OpenSSL ends a handshake in which the caller offers protocols, but none of these.
const ALPN_PROTOCOLS = ['h2', 'http/1.1', 'http/1.0'];
const HTTP2_PREFACE = 'PRI * HTTP/2.0';

export interface EdgeSettings {
  readonly tls?: readonly Certificate[] | undefined;
  /** The peers that must begin with a PROXY header. */
  readonly balancers?: Trust | undefined;
}

/** Takes a connection through the steps before its HTTP, and reports one that begins in the wrong way. */
export class Edge {
  /** Fixed at the start, unlike the certificates and the balancers. */
  readonly isSecure: boolean;
  private balancers: Trust | undefined = undefined;
  /** These servers do not listen, but are handed each connection. */
  private tlsServers: Certificates<TlsServer> | undefined = undefined;

  constructor(
    settings: EdgeSettings,
    private readonly observer: Observer,
    private readonly onSecured: (socket: TLSSocket) => void,
  ) {
    this.isSecure = settings.tls !== undefined;
    this.use(settings);
  }

  /** For the connections that come after this. */
  use({ tls, balancers }: EdgeSettings): void {
    this.balancers = balancers;
    if (!this.isSecure || !tls) return;
    this.tlsServers = new Certificates(tls, (set) =>
      createTlsServer({ ...set, ALPNProtocols: ALPN_PROTOCOLS, handshakeTimeout: STALL_MS })
        .on('secureConnection', this.onSecured)
        .on('tlsClientError', (_, socket) => socket.destroy()),
    );
  }

  isBalancer(peer: Address): boolean {
    return this.balancers !== undefined && isTrusted(peer, 0, this.balancers);
  }

  /** Takes the PROXY header off a connection, and gives who is to count as its peer. */
  findClient(
    tcp: Socket,
    balancer: Address,
    onFound: (peer: Address, headerBytes: number) => void,
  ): void {
    peek(tcp, PROXY_HEADER_MS, readProxyHeader, (header) => {
      if (header === 'absent') return this.refuse(tcp, 'missing_proxy_header', balancer);
      if (header === 'malformed') return this.refuse(tcp, 'malformed_proxy_header', balancer);
      tcp.read(header.length);
      onFound(header.client ?? { ...balancer, relaysBlindly: true }, header.length);
    });
  }

  /** Calls `onSecured` if the handshake succeeds. */
  secure(tcp: Socket, peer: Address): void {
    const choose = (bytes: Buffer): TlsServer | ProtocolMismatch | undefined => {
      if (!beginsAsTls(bytes)) return this.proxyMismatchOf(bytes) ?? 'missing_tls';
      const serverName = this.tlsServers?.dependOnName ? readServerName(bytes) : '';
      return serverName === undefined ? undefined : this.tlsServers?.for(serverName);
    };
    peek(tcp, STALL_MS, choose, (chosen) => {
      if (typeof chosen === 'string') this.refuse(tcp, chosen, peer);
      else chosen.emit('connection', tcp);
    });
  }

  /** Says why the first bytes of a connection that is read as HTTP/1.1 will get a 400. */
  explain(bytes: Buffer, peer: Address): void {
    const mismatch = this.proxyMismatchOf(bytes) ?? this.tlsMismatchOf(bytes);
    if (mismatch) this.observer.protocolMismatched?.(mismatch, peer.text);
  }

  private proxyMismatchOf(bytes: Buffer): ProtocolMismatch | undefined {
    if (!hasProxySignature(bytes)) return undefined;
    return this.balancers === undefined ? 'unexpected_proxy_header' : 'untrusted_proxy_header';
  }

  private tlsMismatchOf(bytes: Buffer): ProtocolMismatch | undefined {
    if (!this.isSecure) return beginsAsTls(bytes) ? 'unexpected_tls' : undefined;
    const isHttp2 = bytes.toString('latin1', 0, HTTP2_PREFACE.length) === HTTP2_PREFACE;
    return isHttp2 ? 'unnegotiated_http2' : undefined;
  }

  private refuse(tcp: Socket, mismatch: ProtocolMismatch, peer: Address): void {
    this.observer.protocolMismatched?.(mismatch, peer.text);
    tcp.destroy();
  }
}
