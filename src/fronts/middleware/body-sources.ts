// Where each kind of framework keeps a request's body.

import type { IncomingMessage } from 'node:http';
import type { Awaitable } from './options.ts';

export const UNPARSED = Symbol('unparsed');
export const TOO_LARGE = Symbol('too large');

/** Where a request's body comes from. */
export interface BodySource {
  readonly isPresent: boolean;
  /** What the framework made of it, or its text or bytes, or one of the two symbols above. */
  read(maxBytes: number): Awaitable<unknown>;
}

/** Express, Fastify and NestJS put it in `request.body`. */
export function nodeBody(message: IncomingMessage, native: unknown): BodySource {
  const { body } = native as { body?: unknown };
  const { headers, stream } = message as IncomingMessage & {
    stream?: { endAfterHeaders: boolean };
  };
  const length = headers['content-length'];
  const isSent =
    length === undefined
      ? headers['transfer-encoding'] !== undefined || stream?.endAfterHeaders === false
      : Number(length) > 0;
  return {
    isPresent: isSent || body !== undefined,
    read() {
      // Express 4 gives an empty object for a body that its parsers have passed over.
      const isUnread = isSent && !message.readableEnded && Object.keys(body ?? {}).length === 0;
      return body === undefined || isUnread ? UNPARSED : body;
    },
  };
}

/** Nothing parses a web Request's, so a copy is read. `cached` gives one that has been read already. */
export function webBody(
  request: Request,
  cached?: () => Promise<ArrayBuffer | FormData>,
): BodySource {
  return {
    isPresent: request.method !== 'GET' && request.method !== 'HEAD',
    async read(maxBytes) {
      if (request.bodyUsed) return cached ? contentOf(await cached()) : UNPARSED;
      const reader = request.clone().body?.getReader();
      const chunks: Uint8Array<ArrayBuffer>[] = [];
      let size = 0;
      for (let next = await reader?.read(); next?.value; next = await reader?.read()) {
        size += next.value.length;
        if (size > maxBytes) return TOO_LARGE;
        chunks.push(next.value);
      }
      return new Uint8Array(await new Blob(chunks).arrayBuffer());
    },
  };
}

function contentOf(body: ArrayBuffer | FormData): unknown {
  if (!(body instanceof FormData)) return new Uint8Array(body);
  const fields: Record<string, string[]> = Object.create(null);
  for (const [name, value] of body) {
    fields[name] ??= [];
    if (typeof value === 'string') fields[name].push(value);
  }
  return fields;
}
