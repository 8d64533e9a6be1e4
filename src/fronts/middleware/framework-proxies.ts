// Reads the proxy setting of Express (`trust proxy`) or Fastify (`trustProxy`). Fastify does not give
// its setting out, so both are asked through `request.ips`, the addresses that they believe.

import type { IncomingMessage } from 'node:http';
import { forwardedChain } from '../../policy/client-address.ts';
import { MAX_HOPS } from '../../policy/options.ts';

interface FrameworkRequest {
  readonly ips?: readonly string[] | undefined;
  /** Only Express has this. */
  readonly app?: unknown;
}

// Public addresses from both halves of IPv4, which nobody lists as proxies. They are only ever text.
const [INVENTED, STRANGER, OTHER_STRANGER] = ['12.0.0.1', '11.0.0.1', '214.0.0.1'];
const LONG_CHAIN = [INVENTED, ...Array(MAX_HOPS).fill(OTHER_STRANGER)].join();

/** @fastify/middie and @fastify/express copy `ips` as a plain value, which cannot be asked anything. */
const ONLY_A_COPY =
  "an Express middleware cannot read Fastify's trustProxy: give it the option trustedProxies, or use weirgate/fastify or weirgate/nest";

/** The prototypes of requests, one for each application, whose setting has been found sound. */
const checked = new WeakSet<object>();

/** How many hops in `header` a request's framework trusts. Throws if that would trust anybody's. */
export function hopsTrustedBy(native: object, message: IncomingMessage, header: string): number {
  const request: FrameworkRequest = native;
  const prototype = Object.getPrototypeOf(request);
  if (!checked.has(prototype)) {
    if (request.ips === undefined) return 0;
    if (Object.hasOwn(request, 'ips') && request.ips.length > 0) throw new Error(ONLY_A_COPY);
    if (believedOf(request, STRANGER, LONG_CHAIN).includes(INVENTED)) {
      const setting = request.app ? "Express's trust proxy" : "Fastify's trustProxy";
      throw new Error(
        `${setting} trusts everybody, so a caller could choose its own address and escape its limits: list your proxies there, or give the option trustedProxies`,
      );
    }
    checked.add(prototype);
  }
  const chain = chainIn(message, header);
  if (!chain) return 0;
  const { length } = believedOf(request, message.socket.remoteAddress, chain);
  // Fastify's list begins with the peer, and Express's leaves it out.
  return Math.max(0, length - (request.app ? 0 : 1));
}

/** A proxy that writes another header passes a caller's X-Forwarded-For on, so that must not count. */
function chainIn({ headers }: IncomingMessage, header: string): string | undefined {
  const text = headers[header]?.toString();
  if (header === 'forwarded') return text && forwardedChain(text);
  if (header !== 'x-forwarded-for') return text && INVENTED;
  // nginx often sends X-Real-IP alone, and a trusted proxy that does is worth a warning.
  return text || (headers['x-real-ip'] && INVENTED)?.toString();
}

/** The addresses that the framework would take from such a peer and X-Forwarded-For. */
function believedOf(request: FrameworkRequest, peer: string | undefined, chain: string): unknown[] {
  const socket = { remoteAddress: peer };
  const raw = { headers: { 'x-forwarded-for': chain }, socket, connection: socket };
  const ips: unknown = Reflect.get(request, 'ips', { ...raw, raw, app: request.app });
  return Array.isArray(ips) ? ips : [];
}
