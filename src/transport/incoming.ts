// This folder moves bytes: servers that take requests, and connections to upstreams. It knows no
// policy. A server hands each request to its front as an `Incoming`, whatever the protocol.

import type { Observer } from '../core/observer.ts';
import type { Address } from '../http/address.ts';
import type { HttpAnswer } from '../http/answers.ts';
import type { Fields, HeaderList } from '../http/fields.ts';
import type { HttpRequest } from '../http/request.ts';
import type { Budgets } from './budgets.ts';
import type { RequestBody } from './request-body.ts';

// A load balancer that reuses a connection as we close it gives a 502. Google's waits 600 s.
export const KEEP_ALIVE_MS = 620_000;
export const STALL_MS = 60_000;

/** What the connections of one server share. */
export interface ServerState {
  readonly handler: (incoming: Incoming) => void;
  readonly observer: Observer;
  readonly budgets: Budgets;
  /** Whether each response closes its connection. */
  readonly isRetiring: boolean;
  readonly isDraining: boolean;
}

/** A caller's connection, as its server sees it. */
export interface Connection {
  /** Carries on after a change in the server's state. */
  advance(): void;
  cut(): void;
}

/** Where a streamed response comes from. */
export interface ResponseSource {
  /** How long the caller may leave the response unread. */
  readonly stallMs: number;
  /** How much more of it may arrive, and be held, after it has been asked to wait. */
  readonly readAheadBytes: number;
  /** Whether it holds on to no piece that it writes. */
  readonly givesPieces: boolean;
  /** The caller has caught up. */
  resume(): void;
}

/** One request that has come to a server of ours, and the means to answer it. */
export interface Incoming {
  readonly version: '1.0' | '1.1' | '2';
  readonly request: HttpRequest;
  readonly fields: Fields;
  /** Undefined if it has none. A WebSocket's is its frames, once the handshake has succeeded. */
  readonly body: RequestBody | undefined;
  readonly isSecure: boolean;
  /** Of its response, or 0 until that begins. */
  readonly status: number;
  /** Whether any of the response has gone out. */
  readonly hasBegun: boolean;
  /** Whether the response has ended, or the caller has left. */
  readonly isOver: boolean;
  /** Whether the caller left before the end of the response. */
  readonly gone: boolean;
  /** Whether the caller is behind in reading the response. */
  readonly isBackedUp: boolean;
  source: ResponseSource | undefined;

  /** Sends a whole response. If part of another has gone out, it cuts that one short instead. */
  send(answer: HttpAnswer): void;
  /** Prepares a response, whose head goes with the first `write`. Until then `send` can replace it. */
  begin(status: number, reason: string, headers: HeaderList, length: number | undefined): void;
  /** False asks for no more until the source is resumed. */
  write(piece: Buffer, isLast: boolean, trailers?: HeaderList): boolean;
  /** Sets the one listener that is called when it is over. */
  onEnd(listener: () => void): void;
  /** Finds out whether the caller has left behind a body that nobody has read yet. */
  isStillThere(): Promise<boolean>;

  /** Counts what it holds against this client, and not against the proxy that it came through. */
  attributeTo(client: Address): void;
  /** Gives up on it with a 503, because a budget has run out. */
  evict(): void;
  /**
   * Keeps it in the budgets after its caller has left, until the returned function is called.
   * If one of them runs out first, `onEvicted` must end the work.
   */
  outliveCaller(onEvicted: () => void): () => void;
}
