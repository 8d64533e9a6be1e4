import type { IncomingMessage, ServerResponse } from 'node:http';
import onHeaders from 'on-headers';
import type { Admission } from '../../admission/admission.ts';
import { type HeaderList, setQuota } from '../../http/quota-headers.ts';
import { type Address, NOWHERE, parseAddress } from '../../policy/address.ts';
import { peerOf } from '../../transport/peer.ts';
import type { AppRequest } from './middleware.ts';

const LOOPBACK = parseAddress('127.0.0.1') as Address;

export class NodeRequest<Request> implements AppRequest<Request> {
  readonly method: string;
  readonly target: string;
  readonly authority: string | undefined;
  readonly rawHeaders: readonly string[];
  readonly forwardedFor: string | undefined;

  constructor(
    private readonly message: IncomingMessage,
    readonly native: Request,
  ) {
    this.method = message.method ?? 'GET';
    this.target = message.url ?? '/';
    this.authority = message.headers.host;
    this.rawHeaders = message.rawHeaders;
    this.forwardedFor = message.headers['x-forwarded-for'] as string | undefined;
  }

  get peer(): Address {
    const { socket } = this.message;
    // A Unix socket has no address, and nor has a closed one, which must not be trusted.
    return peerOf(socket) ?? (socket.destroyed || socket.localPort ? NOWHERE : LOOPBACK);
  }
}

/** Settles as the head is written, so that the caller's next request already finds it done. */
export function settleOn(response: ServerResponse, admission: Admission): void {
  let trailers: [string, unknown][] = [];
  const trailer = (name: string): unknown =>
    trailers.find(([sent]) => sent.toLowerCase() === name)?.[1];
  onHeaders(response, () =>
    admission.settle(
      (name) => trailer(name) ?? response.getHeader(name),
      Number(response.statusCode),
    ),
  );
  const { addTrailers } = response;
  // Trailers cannot be read back from a response.
  response.addTrailers = (added): void => {
    addTrailers.call(response, added);
    trailers = Array.isArray(added) ? added : Object.entries(added);
    if (response.headersSent) admission.settle(trailer);
  };
}

/**
 * Keeps a request's slots until its handler ends the response, or hands it to a stream, which a
 * hang-up does stop. Gives a function for a framework that has other ways to tell.
 */
export function keepSlotsFor(response: ServerResponse, admission: Admission): () => void {
  const handled = admission.awaitHandler();
  for (const verb of ['end', 'destroy'] as const) afterCall(response, verb, handled);
  response.once('pipe', handled).once('finish', handled);
  return handled;
}

/** A response whose caller has left emits nothing more, so its methods are watched. */
export function afterCall<Verb extends string>(
  target: Record<Verb, (...args: never[]) => unknown>,
  verb: Verb,
  listener: () => void,
): void {
  const original = target[verb];
  target[verb] = (...args) => {
    try {
      return original.apply(target, args);
    } finally {
      listener();
    }
  };
}

export function setQuotaOn(response: ServerResponse, quota: HeaderList): void {
  setQuota(
    quota,
    (name) => response.getHeader(name),
    (name, value) => response.setHeader(name, value),
  );
}
