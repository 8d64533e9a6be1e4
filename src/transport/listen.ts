import { once } from 'node:events';
import { rm, stat } from 'node:fs/promises';
import { connect, type Server, Socket } from 'node:net';
import { SetupError } from '../core/setup-error.ts';

export interface Endpoint {
  /** Undefined for every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

/** A socket that listens already, and that outlives this process. */
export interface PassedSocket {
  readonly fd: number;
}

/** A PEM certificate chain and its key. */
export interface Certificate {
  readonly cert: string;
  readonly key: string;
}

/** TCP's own probes find a peer that has died under a quiet stream. */
export const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 };

const BACKLOG = 4096;

const FAULTS: Record<string, string> = {
  EADDRINUSE: 'the port is already in use: stop the other program, or choose another',
  EACCES: 'this user may not use that port: choose one above 1023',
  EADDRNOTAVAIL: 'this machine does not have that address',
  ENOTFOUND: 'the host name is unknown',
};

/** Gives the address that it got. A string is the path of a Unix socket. */
export async function listen(server: Server, place: Endpoint | string): Promise<string> {
  const options = typeof place === 'string' ? { path: place } : place;
  if (typeof place === 'string') await removeIfStale(place);
  try {
    await once(server.listen({ ...options, backlog: BACKLOG }), 'listening');
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException;
    const name = typeof place === 'string' ? place : `${place.host ?? ''}:${place.port}`;
    throw new SetupError([`cannot listen on ${name}: ${FAULTS[code] ?? message}`]);
  }
  return addressOf(server);
}

/** Gives the address that the socket has. */
export async function listenOnPassed(server: Server, { fd }: PassedSocket): Promise<string> {
  try {
    // Given the descriptor alone, a worker would have its supervisor accept for it, and the
    // connections that were on their way between the two would be lost at a stop.
    const socket = new Socket({ fd, readable: false, writable: false });
    if (!('port' in socket.address())) throw new Error('its callers would have no address');
    await once(server.listen(socket, BACKLOG), 'listening');
  } catch {
    throw new SetupError([
      'cannot listen on the socket that systemd passed: it needs a TCP port in ListenStream, and Accept=no',
    ]);
  }
  return addressOf(server);
}

function addressOf(server: Server): string {
  const bound = server.address() ?? '';
  if (typeof bound === 'string') return bound;
  return `${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}`;
}

/** A process that was killed leaves its socket's file behind. */
async function removeIfStale(path: string): Promise<void> {
  const found = await stat(path).catch(() => undefined);
  if (!found?.isSocket()) return;
  const probe = connect(path);
  const fault = await once(probe, 'connect').then(
    () => undefined,
    (error: NodeJS.ErrnoException) => error.code,
  );
  probe.destroy();
  if (fault === 'ECONNREFUSED') await rm(path);
}
