import { once } from 'node:events';
import { rm, stat } from 'node:fs/promises';
import { connect, type Server } from 'node:net';
import { SetupError } from '../core/setup-error.ts';

export interface Endpoint {
  /** Undefined for every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

/** A PEM certificate chain and its key. */
export interface Certificate {
  readonly cert: string;
  readonly key: string;
}

/** TCP's own probes find a peer that has died under a quiet stream. */
export const SOCKET_OPTIONS = { noDelay: true, keepAlive: true, keepAliveInitialDelay: 30_000 };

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
    await once(server.listen({ ...options, backlog: 4096 }), 'listening');
  } catch (error) {
    const { code = '', message } = error as NodeJS.ErrnoException;
    const name = typeof place === 'string' ? place : `${place.host ?? ''}:${place.port}`;
    throw new SetupError([`cannot listen on ${name}: ${FAULTS[code] ?? message}`]);
  }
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
