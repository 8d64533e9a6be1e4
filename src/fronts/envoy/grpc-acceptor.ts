import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer, type Server } from 'node:net';
import {
  createServer as createTlsServer,
  type SecureContextOptions,
  type TLSSocket,
} from 'node:tls';
import { stampOf, watchStamp } from '../../config/watch.ts';
import { SetupError } from '../../core/setup-error.ts';

const HANDSHAKE_TIMEOUT_MS = 10_000;

/** Names of files. */
export interface GrpcTls {
  readonly cert: string;
  readonly key: string;
  /** With this, clients need a certificate. */
  readonly ca: string | undefined;
  /** The DNS name that a client's certificate must have. */
  readonly san: string | undefined;
}

/** Takes the gRPC port's connections. With TLS, it checks clients' names and renews its certificate. */
export function grpcAcceptor(
  tls: GrpcTls | undefined,
  onFault: (error: Error) => void,
  onRefusal: (error: Error) => void,
): Server {
  if (tls === undefined) return createServer();
  const { cert, key, ca, san } = tls;
  const read = (): SecureContextOptions => ({
    cert: readFileSync(cert),
    key: readFileSync(key),
    ca: ca && readFileSync(ca),
  });
  const isNamed = (socket: TLSSocket): boolean =>
    !ca ||
    !san ||
    new X509Certificate(socket.getPeerCertificate().raw).checkHost(san, { subject: 'never' }) !==
      undefined;
  const options = {
    ALPNProtocols: ['h2'],
    requestCert: ca !== undefined,
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
  };
  const turnAway = (socket: TLSSocket, cause: unknown): void => {
    if (cause) onRefusal(new Error(`a TLS client was turned away: ${cause}`));
    socket.destroy();
  };
  const server = createTlsServer(options, (socket) => {
    if (!isNamed(socket)) turnAway(socket, `its certificate lacks the name ${san}`);
  });
  server.on('tlsClientError', ({ code, message }: NodeJS.ErrnoException, socket) =>
    // A TCP health check hangs up at once, which is no fault.
    turnAway(socket, socket.authorizationError ?? (code !== 'ECONNRESET' && message)),
  );
  try {
    server.setSecureContext(read());
  } catch (error) {
    throw new SetupError([
      `cannot use GRPC_SERVER_TLS_CERT and its key: ${(error as Error).message}`,
    ]);
  }
  const stamp = async (): Promise<string> =>
    (await Promise.all([cert, key, ca ?? cert].map(stampOf))).join();
  const renew = (): void => {
    try {
      server.setSecureContext(read());
    } catch (error) {
      onFault(new Error(`the old certificate stays: ${(error as Error).message}`));
    }
  };
  return server.on('close', watchStamp(stamp, '', renew));
}
