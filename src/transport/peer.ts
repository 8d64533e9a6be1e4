import type { Socket } from 'node:net';
import { type Address, parseAddress } from '../http/address.ts';

const peers = new WeakMap<Socket, Address>();

/** Undefined when the connection has already gone. */
export function peerOf(socket: Socket): Address | undefined {
  let peer = peers.get(socket);
  if (peer === undefined) {
    peer = parseAddress(socket.remoteAddress ?? '');
    if (peer) peers.set(socket, peer);
  }
  return peer;
}
