// The HTTP server of an admin port, and how it sends answers and errors.

import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { Logger } from '../observe/log.ts';
import { Content } from './api/call.ts';
import { ApiError, internalError } from './api-error.ts';

const HEAD_TIMEOUT_MS = 10_000;
/** A file of any size may be imported, so a body has no time limit. It is cut only once it stalls. */
const BODY_SILENCE_MS = 60_000;

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  'cross-origin-opener-policy': 'same-origin',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
  'x-frame-options': 'DENY',
};

export interface Reply {
  readonly status?: number | undefined;
  readonly content: Content | undefined;
  readonly headers?: object;
}

export const JSON_TYPE = 'application/json; charset=utf-8';

export const json = (value: unknown): Content =>
  new Content(JSON_TYPE, `${JSON.stringify(value)}\n`);

export function serverFor(
  answer: (message: IncomingMessage) => Promise<Reply>,
  log: Logger,
): Server {
  const timeouts = {
    requestTimeout: 0,
    headersTimeout: HEAD_TIMEOUT_MS,
    connectionsCheckingInterval: HEAD_TIMEOUT_MS,
  };
  return createServer(timeouts, async (message, response) => {
    response.setTimeout(BODY_SILENCE_MS, () => {
      if (!message.complete || response.writableNeedDrain) response.destroy();
    });
    try {
      await send(response, await answer(message));
    } catch (err) {
      const hasLeft =
        response.destroyed && (err as NodeJS.ErrnoException).code === 'ERR_STREAM_PREMATURE_CLOSE';
      if (!(err instanceof ApiError || hasLeft)) log.error({ err }, 'an admin request failed');
      if (response.headersSent) return;
      const {
        status,
        code,
        headers,
        message: text,
      } = err instanceof ApiError ? err : internalError();
      await send(response, { status, headers, content: json({ error: { code, message: text } }) });
    }
    // Whoever has had its answer cannot hold the connection with the rest of a body.
    if (!message.complete)
      setTimeout(() => message.complete || message.destroy(), HEAD_TIMEOUT_MS).unref();
  });
}

async function send(
  response: ServerResponse,
  { status = 200, content, headers }: Reply,
): Promise<void> {
  const { type, body } = content ?? {};
  const all = { ...HEADERS, ...headers, ...(type && { 'content-type': type }) };
  if (body === undefined || typeof body === 'string' || Buffer.isBuffer(body)) {
    response
      .writeHead(status, { ...all, ...(body && { 'content-length': Buffer.byteLength(body) }) })
      .end(body);
    return;
  }
  await pipeline(body, response.writeHead(status, all));
}
