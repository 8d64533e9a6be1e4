import { lookup as systemLookup } from 'node:dns';
import { connect, isIP, type LookupFunction, type OnReadOpts, type Socket } from 'node:net';
import { connect as connectTls, createSecureContext, type SecureContext } from 'node:tls';
import { SOCKET_OPTIONS } from '../listen.ts';
import type { UpstreamTls, UpstreamUrl } from './settings.ts';

// Node gives each address of a name 250 ms, which is too little across an ocean.
const EACH_ADDRESS_MS = 1000;

/** Opens sockets to one server, with TLS if it has that. */
export class Dialer {
  /** Whether the server is found by a name, which may come to mean another. */
  readonly isNamed: boolean;
  private readonly servername: string | undefined;
  private readonly secureContext: SecureContext | undefined;
  private readonly lookup: LookupFunction;
  private session: Buffer | undefined = undefined;

  constructor(
    private readonly url: UpstreamUrl,
    { servername, ...certificates }: UpstreamTls,
    lookup: LookupFunction = systemLookup,
  ) {
    const name = 'host' in url.place && isIP(url.place.host) === 0 ? url.place.host : undefined;
    this.isNamed = name !== undefined;
    // The certificate is checked against this name, and never the Host that a caller chose.
    this.servername = servername ?? name;
    this.secureContext = url.isSecure ? createSecureContext(certificates) : undefined;
    this.lookup = withLastKnownAddresses(lookup);
  }

  dial(ALPNProtocols: string[], onread: OnReadOpts | undefined, onReady: () => void): Socket {
    const { secureContext, servername, session, lookup } = this;
    const options = {
      ...this.url.place,
      onread,
      lookup,
      autoSelectFamilyAttemptTimeout: EACH_ADDRESS_MS,
    };
    const socket = secureContext
      ? connectTls({ ...options, servername, secureContext, session, ALPNProtocols })
      : connect(options);
    return socket
      .on('session', (ticket: Buffer) => {
        this.session = ticket;
      })
      .once(secureContext ? 'secureConnect' : 'connect', () => {
        socket.setNoDelay().setKeepAlive(true, SOCKET_OPTIONS.keepAliveInitialDelay);
        onReady();
      });
  }

  forgetSession(): void {
    this.session = undefined;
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
