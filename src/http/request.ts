// This folder has the vocabulary of HTTP: requests, headers, addresses and our own answers.
// It knows nothing of policies or of sockets, and it also runs off Node.

import type { FaultCode } from '../core/observer.ts';
import type { Address } from './address.ts';

/** Long paths are refused, because matching may read an unusual path in dozens of ways. */
export const MAX_PATH_LENGTH = 8192;
export const MAX_HEADER_KIB = 64;
export const MAX_JSON_DEPTH = 128;
/**
 * A request that has been through this many Weirgates is in a loop. Counting finds a loop through any
 * nodes of a fleet, and still lets a service call another through the gateway that called it.
 */
export const MAX_PASSES = 10;

/** The head of a request, whatever server or log it came from. */
export interface HttpRequest {
  readonly method: string;
  /** The path and query. */
  readonly target: string;
  /** The Host header. */
  readonly authority: string | undefined;
  /** Names and values in turn. */
  readonly rawHeaders: readonly string[];
  /** The other end of the connection. */
  readonly peer: Address;
  readonly forwardedFor: string | undefined;
  /** Set if the front has found it malformed. */
  readonly fault?: FaultCode | undefined;
  /** Whether it has a body, which its front can read on demand. */
  readonly hasBody?: boolean | undefined;
  /** Whether it asks for a WebSocket, whose messages no limit sees. */
  readonly opensTunnel?: boolean | undefined;
  readonly isGrpc?: boolean | undefined;
}
