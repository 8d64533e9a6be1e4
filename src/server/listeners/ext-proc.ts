import { createServer } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import type { ExtProcSettings } from '../../config/config.ts';
import { Budget } from '../../core/budget.ts';
import { ExtProc } from '../../fronts/ext-proc/ext-proc.ts';
import { PROCESS } from '../../fronts/ext-proc/protocol.ts';
import { type GrpcMethod, GrpcServer } from '../../transport/grpc/server.ts';
import type { Listener, Shared } from './listener.ts';

// Envoy would keep its connections for ever, so they are retired now and then to give new replicas a share.
const CONNECTION_AGE = { maxMs: 300_000, graceMs: 24 * 3_600_000 };
const HANDSHAKE_TIMEOUT_MS = 10_000;
const SERVING = Uint8Array.of(8, 1);

const checkHealth: GrpcMethod = (_, call) => {
  call.send(SERVING);
  call.end();
};

/** The policy's `extProc`. */
export function extProcListener(
  { policy, store, observer, budgets }: Shared,
  { listen, tls }: ExtProcSettings,
): Listener {
  const front = new ExtProc(policy, store, observer, budgets);
  const secure =
    tls &&
    createTlsServer({
      ...tls,
      ALPNProtocols: ['h2'],
      requestCert: tls.ca !== undefined,
      handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
    });
  secure?.on('tlsClientError', (_, socket) => socket.destroy());
  // Envoy's connections carry everybody's requests, so no caller's body may crowd them out of the shared budget.
  const bytes = new Budget(policy.maxBuffered);
  const server = new GrpcServer(
    secure ?? createServer(),
    new Map([['/grpc.health.v1.Health/Check', checkHealth]]),
    CONNECTION_AGE,
    ({ message }) => observer.misconfigured?.(`a connection to extProc was ended, as ${message}`),
    (cause) => observer.misconfigured?.(`a call to extProc was refused, as ${cause}`),
    { bytes, time: budgets.time },
  );
  server.streamingMethods.set(PROCESS, front.process);
  server.maxHeldBytes = policy.maxBuffered;
  return {
    name: 'extProc',
    listen: () => server.listen(listen),
    usePolicy(next) {
      if (next.extProc?.tls) secure?.setSecureContext(next.extProc.tls);
      front.usePolicy(next);
    },
    retire() {},
    drain: (timeoutMs) => server.drain(timeoutMs),
    close: () => front.close(),
  };
}
