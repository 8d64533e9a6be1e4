import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

const waitingOn = new WeakMap<Socket, Set<() => void>>();

/** Whether its caller has left. Frameworks may hand over an HTTP/2 response, which has a stream. */
export function isGone(response: ServerResponse): boolean {
  const { stream } = response as { stream?: { destroyed: boolean } };
  if (stream) return stream.destroyed;
  return response.destroyed || (response.socket === null && response.req.socket.destroyed);
}

/** Calls once, when a response is over or its caller leaves. */
export function onEnd(response: ServerResponse, listener: () => void): void {
  // A pipelined response hears of no hang-up until it has the socket.
  const pipelined = response.socket === null ? listenersOf(response.req.socket) : undefined;
  const end = (): void => {
    response.off('close', end);
    pipelined?.delete(end);
    listener();
  };
  response.on('close', end);
  pipelined?.add(end);
}

function listenersOf(socket: Socket): Set<() => void> {
  const known = waitingOn.get(socket);
  if (known) return known;
  const listeners = new Set<() => void>();
  waitingOn.set(socket, listeners);
  socket.once('close', () => {
    for (const listener of listeners) listener();
  });
  return listeners;
}
