import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Admission } from '../../admission/admission.ts';
import { type Address, NOWHERE, parseAddress } from '../../http/address.ts';
import type { Identity } from '../../policy/directory.ts';
import { peerOf } from '../../transport/peer.ts';
import { type BodySource, nodeBody } from './body-sources.ts';
import { hopsTrustedBy } from './framework-proxies.ts';
import { lastingHeaders } from './lifetime.ts';
import type { AppRequest } from './questions.ts';

const LOOPBACK = parseAddress('127.0.0.1') as Address;

type Routed = IncomingMessage & { originalUrl?: string; baseUrl?: string };

const bare = (target = ''): string => target.replace(/\/?(\?.*)?$/s, '');

export class NodeRequest<Request> implements AppRequest<Request> {
  readonly method: string;
  readonly forwardedFor: string | undefined;
  answers: readonly unknown[] | undefined = undefined;
  isSkipped = false;
  vouched: Identity | undefined = undefined;
  hasBody: boolean | undefined = undefined;
  private addressHeader: string | undefined = undefined;
  private knownHops: number | undefined = undefined;

  constructor(
    private readonly message: IncomingMessage,
    readonly native: Request,
    /** For a framework that does not keep it in `request.body`. */
    private readonly bodyOf?: (native: Request) => BodySource,
  ) {
    this.method = message.method ?? 'GET';
    this.forwardedFor = message.headers['x-forwarded-for'] as string | undefined;
  }

  get body(): BodySource {
    return this.bodyOf?.(this.native) ?? nodeBody(this.message, this.native);
  }

  get likeness(): unknown[] | undefined {
    const { socket, rawHeaders } = this.message;
    if (!(socket?.bytesRead > 0)) return undefined;
    const { body } = this.native as { body?: unknown };
    return [socket.remoteAddress, this.method, this.target, lastingHeaders(rawHeaders), body];
  }

  get server(): object | undefined {
    return (this.message.socket as { server?: object } | undefined)?.server;
  }

  followFramework(header: string): void {
    this.addressHeader = header;
  }

  /** The framework is asked only if a limit needs the address. */
  get trustedHops(): number | undefined {
    if (this.addressHeader === undefined) return undefined;
    this.knownHops ??= hopsTrustedBy(this.native as object, this.message, this.addressHeader);
    return this.knownHops;
  }

  /** If the application has rewritten its path, a limit on either path applies. */
  get rawHeaders(): readonly string[] {
    const { message, native } = this;
    const { originalUrl, baseUrl, url = '/' } = message as Routed;
    // Without `baseUrl`, only Fastify's `url` is sure to be the whole path.
    const routed =
      baseUrl === undefined && native === message ? originalUrl : (baseUrl ?? '') + url;
    const isSame =
      originalUrl === undefined || routed === originalUrl || bare(routed) === bare(this.target);
    return isSame ? message.rawHeaders : [...message.rawHeaders, 'x-rewrite-url', routed as string];
  }

  get target(): string {
    // Express takes the path that a router is mounted at off `url`.
    const { originalUrl, url = '/' } = this.message as Routed;
    // Routers take a whole URL for its path.
    return (originalUrl ?? url).replace(/^[a-z][\w+.-]*:\/\/[^/?#]*\/?/i, '/');
  }

  get authority(): string | undefined {
    const { headers } = this.message;
    return headers.host ?? (headers[':authority'] as string | undefined);
  }

  get peer(): Address {
    const { socket } = this.message;
    // A Unix socket has no address, and nor has a closed one, which must not be trusted.
    return peerOf(socket) ?? (socket.destroyed || socket.localPort ? NOWHERE : LOOPBACK);
  }
}

/** Settles as the head is written, so that the caller's next request already finds it done. */
export function settleOn(response: ServerResponse, admission: Admission): void {
  let trailers: unknown;
  const settleFrom = (head: unknown): void =>
    admission.settle(
      (name) => fieldIn(trailers, name) ?? fieldIn(head, name) ?? response.getHeader(name),
      Number(response.statusCode),
    );
  if (response.headersSent) settleFrom(undefined);
  // Neither trailers nor the headers that `writeHead` is given can be read back from a response.
  afterCall(response, 'writeHead', (args) => settleFrom(args.findLast(Boolean)));
  afterCall(response, 'addTrailers', ([added]) => {
    trailers = added;
    if (response.headersSent) admission.settle((name) => fieldIn(trailers, name));
  });
}

/** Node takes fields as a map, as pairs, or as names and values in turn. */
function fieldIn(fields: unknown, name: string): unknown {
  if (typeof fields !== 'object' || fields === null) return undefined;
  const isFlat = Array.isArray(fields) && !Array.isArray(fields[0]);
  const list = isFlat ? fields : (Array.isArray(fields) ? fields : Object.entries(fields)).flat();
  const at = list.findIndex((sent, i) => i % 2 === 0 && String(sent).toLowerCase() === name);
  return at === -1 ? undefined : list[at + 1];
}

/** Calls `handled` when a handler ends its response, or hands it to a stream, which a hang-up does stop. */
export function whenHandled(response: ServerResponse, handled: () => void): void {
  for (const verb of ['end', 'destroy'] as const) afterCall(response, verb, handled);
  response.once('pipe', handled).once('finish', handled);
}

/** A response whose caller has left emits nothing more, so its methods are watched. */
export function afterCall<Verb extends string>(
  target: Record<Verb, (...args: never[]) => unknown>,
  verb: Verb,
  listener: (args: unknown[]) => void,
): void {
  const original = target[verb];
  target[verb] = (...args) => {
    try {
      return original.apply(target, args);
    } finally {
      listener(args);
    }
  };
}
