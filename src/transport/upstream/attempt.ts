// What a call and the connection that carries it ask of each other, in either version of HTTP.

import type { Fields, ResponseHead } from '../../http/fields.ts';
import type { RequestBody } from '../request-body.ts';

export interface UpstreamRequest {
  readonly method: string;
  readonly target: string;
  /** Undefined for the server's own. */
  readonly host: string | undefined;
  /** Names and values in turn of all other headers, but for those of the connection and the framing. */
  readonly headers: readonly string[];
  readonly framing: number | 'chunked' | undefined;
  readonly body: RequestBody | undefined;
  readonly isWebSocket: boolean;
  readonly isGrpc: boolean;
  /** Whether it has a seat in a fair queue, which bounds how many such requests there are. */
  readonly isSeated: boolean;
}

/**
 * How far a failed attempt got. `unprocessed` is the server's own word that it did nothing, and
 * `unanswered` a connection that broke before any of the answer came.
 */
export type Stage = 'connecting' | 'unprocessed' | 'unanswered' | 'failed';

/** One sending of a request, as its connection sees it. */
export interface Attempt {
  readonly request: UpstreamRequest;
  readonly timeoutMs: number;
  readonly idleTimeoutMs: number;
  /** Whether the deadline that its caller gave a gRPC call has passed. */
  readonly isExpired: boolean;
  /** The request is about to go out. Gives its Host. */
  start(): string;
  /** All of the body that has come so far has gone out. */
  onSent(): void;
  onHead(head: ResponseHead): void;
  /** False asks for no more until `resume`. */
  onBody(piece: Buffer, isLast: boolean, trailers: Fields | undefined): boolean;
  onFailure(error: Error, stage: Stage): void;
}

/** What carries an attempt: a connection of HTTP/1.1, or a stream of HTTP/2. */
export interface Carrier {
  /** Whether its connection had been used before. */
  readonly isReused: boolean;
  send(attempt: Attempt): void;
  /** Sends a WebSocket's frames, after its handshake. */
  sendBody(body: RequestBody): void;
  resume(): void;
  /** No more of the body will come. */
  cutUpload(): void;
  cancel(): void;
}

export const errorOf = (code: string, message: string): Error =>
  Object.assign(new Error(message), { code });

/** The code of a call that ended at its caller's own deadline, which is no failure of the server. */
export const CALL_TIMEOUT = 'CALL_TIMEOUT';

export const connectTimeout = (): Error =>
  errorOf('CONNECT_TIMEOUT', 'it took too long to connect');

export const timeoutOf = (hasHead: boolean): Error =>
  hasHead
    ? errorOf('IDLE_TIMEOUT', 'its answer stopped moving')
    : errorOf('ANSWER_TIMEOUT', 'its answer did not begin in time');

/** Where an attempt that is under way stands. */
export interface Progress {
  readonly hasHead: boolean;
  /** Whether its answer is a stream that may rightly stand still. */
  readonly mayBeQuiet: boolean;
  readonly isUploading: boolean;
  /** Whether the server is behind in reading the request. */
  readonly isUnread: boolean;
  /** Whether the caller is behind in reading the answer. */
  readonly isPaused: boolean;
}

/** How long the server has for its next move. A wait that the caller causes is for the caller's connection to time. */
export function patienceOf(
  attempt: Attempt,
  { hasHead, mayBeQuiet, isUploading, isUnread, isPaused }: Progress,
): number {
  const mayWait = isPaused || (!isUnread && (isUploading || (hasHead && mayBeQuiet)));
  return mayWait ? Number.POSITIVE_INFINITY : hasHead ? attempt.idleTimeoutMs : attempt.timeoutMs;
}
