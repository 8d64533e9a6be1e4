// This folder is the admin port: metrics, health checks, the admin API and the dashboard. This file
// serves it, `routes.ts` lists what it answers, and an `Inspector` gets those answers from the node.

import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import type { Admin } from '../config/config.ts';
import type { Logger } from '../observe/log.ts';
import { listen } from '../transport/listen.ts';
import { peerOf } from '../transport/peer.ts';
import { ApiError, badField, internalError } from './api-error.ts';
import { guardApi, holderOf, mayUseApi } from './guard.ts';
import type { Inspector } from './inspector.ts';
import { type AdminRoute, json, type Reply, routesOf } from './routes.ts';
import { type Content, readStaticFiles } from './static-files.ts';

const HEAD_TIMEOUT_MS = 10_000;
// An import may be hundreds of megabytes.
const REQUEST_TIMEOUT_MS = 300_000;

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

/** Serves metrics, health, the API and the dashboard of one node. */
export class AdminPort {
  url = '';
  /** Whether the node takes traffic. */
  isReady: () => boolean = () => false;
  private readonly routes: Map<string, AdminRoute>;
  private readonly server: Server;

  static async open(admin: Admin, inspector: Inspector, log: Logger): Promise<AdminPort> {
    const port = new AdminPort(admin.token, inspector, await readStaticFiles(), log);
    port.url = `http://${await listen(port.server, admin.listen)}`;
    port.server.on('error', (err) => log.error({ err }, 'the admin port failed'));
    return port;
  }

  private constructor(
    public token: Admin['token'],
    inspector: Inspector,
    files: ReadonlyMap<string, Content>,
    private readonly log: Logger,
  ) {
    this.routes = routesOf(inspector, () => this.isReady(), log);
    for (const [path, file] of files) this.routes.set(`GET ${path}`, { answer: () => file });
    this.server = createServer(
      {
        requestTimeout: REQUEST_TIMEOUT_MS,
        headersTimeout: HEAD_TIMEOUT_MS,
        connectionsCheckingInterval: HEAD_TIMEOUT_MS,
      },
      (message, response) => this.handle(message, response),
    );
  }

  close(): void {
    this.server.close();
    this.server.closeAllConnections();
  }

  private async handle(message: IncomingMessage, response: ServerResponse): Promise<void> {
    try {
      await send(response, await this.answer(message));
    } catch (err) {
      const hasLeft =
        response.destroyed && (err as NodeJS.ErrnoException).code === 'ERR_STREAM_PREMATURE_CLOSE';
      if (!(err instanceof ApiError || hasLeft)) this.log.error({ err }, 'an admin request failed');
      if (response.headersSent) return;
      const { status, code, message, headers } = err instanceof ApiError ? err : internalError();
      await send(response, { status, ...json({ error: { code, message } }) }, headers);
    }
  }

  private answer(message: IncomingMessage): Reply | Promise<Reply> {
    const { url = '', headers, socket } = message;
    const [path = ''] = url.split('?', 1);
    const found = this.routesAt(path);
    const { route, names = [] } =
      found.get(message.method === 'HEAD' ? 'GET' : `${message.method}`) ?? {};
    const visitor = { peer: peerOf(socket), headers };
    // Even which paths and methods exist is told only to those who may use the API.
    (route ? route.guard : guardApi)?.(visitor, this.token);
    if (found.size === 0) throw new ApiError('NOT_FOUND', 'There is nothing at this path.');
    if (route === undefined) {
      const allow = [...found.keys()].join(', ').replace('GET', 'GET, HEAD');
      throw new ApiError('METHOD_NOT_ALLOWED', `This path takes ${allow}.`, { allow });
    }
    const actor = { by: holderOf(headers, this.token), peer: socket.remoteAddress };
    return route.answer({
      message,
      names: names.map(decoded),
      query: new URLSearchParams(url.slice(path.length)),
      actor,
      mayUseApi: () => mayUseApi(visitor, this.token),
    });
  }

  /** By their methods, each with the segments that stand in its braces. */
  private routesAt(path: string): Map<string, { route: AdminRoute; names: string[] }> {
    const sent = path.split('/');
    const found = new Map<string, { route: AdminRoute; names: string[] }>();
    for (const [operation, route] of this.routes) {
      const [method = '', pattern = ''] = operation.split(' ');
      const segments = pattern.split('/');
      const isName = (i: number): boolean =>
        segments[i]?.startsWith('{') === true && sent[i] !== '';
      if (
        segments.length !== sent.length ||
        !segments.every((each, i) => each === sent[i] || isName(i))
      )
        continue;
      found.set(method, { route, names: sent.filter((_, i) => isName(i)) });
    }
    return found;
  }
}

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw badField('name', 'has a malformed percent escape');
  }
}

async function send(
  response: ServerResponse,
  { status = 200, type, body }: Reply,
  headers?: object,
): Promise<void> {
  const all = { ...HEADERS, ...headers, ...(type && { 'content-type': type }) };
  if (body === undefined || typeof body === 'string' || Buffer.isBuffer(body)) {
    response
      .writeHead(status, { ...all, ...(body && { 'content-length': Buffer.byteLength(body) }) })
      .end(body);
    return;
  }
  // Until the first piece, a failure can still have its own status.
  const first = await body.next();
  response.writeHead(status, all).write(first.value);
  await pipeline(body, response);
}
