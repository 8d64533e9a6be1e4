import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { Registry } from 'prom-client';
import type { Admin } from '../config/config.ts';
import type { Logger } from '../observe/log.ts';
import { WINDOW_SECONDS } from '../observe/top-keys.ts';
import { listen } from '../transport/listen.ts';
import { peerOf } from '../transport/peer.ts';
import { ApiError, internalError } from './api-error.ts';
import { guardApi, guardMetrics, type Visitor } from './guard.ts';
import type { Inspector } from './inspector.ts';
import { exposition } from './metric-families.ts';
import { KEY_ACTIONS, readKeyRequest, readTopQuery } from './requests.ts';
import { type Content, readStaticFiles } from './static-files.ts';
import { statusOf } from './status.ts';

const REQUEST_TIMEOUT_MS = 10_000;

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

interface AdminRoute {
  readonly methods: readonly string[];
  readonly guard?: (visitor: Visitor, token: string | undefined) => void;
  answer(message: IncomingMessage, query: URLSearchParams): Content | Promise<Content>;
}

const READ = ['GET', 'HEAD'];
const OK: Content = { type: 'text/plain; charset=utf-8', body: 'ok\n' };

const json = (value: object): Content => ({
  type: 'application/json; charset=utf-8',
  body: `${JSON.stringify(value)}\n`,
});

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
    public token: string | undefined,
    inspector: Inspector,
    files: ReadonlyMap<string, Content>,
    private readonly log: Logger,
  ) {
    this.routes = routesOf(inspector, () => this.isReady());
    for (const [path, file] of files) this.routes.set(path, { methods: READ, answer: () => file });
    this.server = createServer(
      { requestTimeout: REQUEST_TIMEOUT_MS, connectionsCheckingInterval: REQUEST_TIMEOUT_MS },
      (message, response) => this.handle(message, response),
    );
  }

  close(): void {
    this.server.close();
    this.server.closeAllConnections();
  }

  private async handle(message: IncomingMessage, response: ServerResponse): Promise<void> {
    const send = (status: number, { type, body }: Content, headers?: object): void => {
      const content = { 'content-type': type, 'content-length': Buffer.byteLength(body) };
      response.writeHead(status, { ...HEADERS, ...content, ...headers }).end(body);
    };
    try {
      send(200, await this.answer(message));
    } catch (err) {
      if (!(err instanceof ApiError)) this.log.error({ err }, 'an admin request failed');
      const error = err instanceof ApiError ? err : internalError();
      const body = { error: { code: error.code, message: error.message } };
      send(error.status, json(body), error.headers);
    }
  }

  private answer(message: IncomingMessage): Content | Promise<Content> {
    const { url = '', method = '', headers, socket } = message;
    const [path = ''] = url.split('?', 1);
    const route = this.routes.get(path);
    // Even which paths and methods exist is told only to those who may use the API.
    const guard = route?.methods.includes(method) ? route.guard : guardApi;
    guard?.({ peer: peerOf(socket), headers }, this.token);
    if (route === undefined) throw new ApiError('NOT_FOUND', 'There is nothing at this path.');
    if (!route.methods.includes(method)) {
      const allow = route.methods.join(', ');
      throw new ApiError('METHOD_NOT_ALLOWED', `This path takes ${allow}.`, { allow });
    }
    return route.answer(message, new URLSearchParams(url.slice(path.length)));
  }
}

function routesOf(inspector: Inspector, isReady: () => boolean): Map<string, AdminRoute> {
  const api = (
    methods: string[],
    answer: (message: IncomingMessage, query: URLSearchParams) => Promise<object>,
  ): AdminRoute => ({
    methods,
    guard: guardApi,
    answer: (...request) => answer(...request).then(json),
  });
  const readiness = (): Content => {
    if (isReady()) return OK;
    throw new ApiError('NOT_READY', 'This node is starting or draining.');
  };
  const metrics = async (): Promise<Content> => ({
    type: Registry.PROMETHEUS_CONTENT_TYPE,
    body: await exposition((await inspector.report()).metrics),
  });
  const top = async (_: IncomingMessage, query: URLSearchParams): Promise<object> => ({
    windowSeconds: WINDOW_SECONDS,
    ...(await inspector.top(readTopQuery(query))),
  });

  return new Map<string, AdminRoute>([
    ['/healthz', { methods: READ, answer: () => OK }],
    ['/readyz', { methods: READ, answer: readiness }],
    ['/metrics', { methods: READ, guard: guardMetrics, answer: metrics }],
    ['/api/status', api(READ, async () => statusOf(await inspector.report()))],
    ['/api/top', api(READ, top)],
    ...KEY_ACTIONS.map((action): [string, AdminRoute] => [
      `/api/keys/${action}`,
      api(['POST'], async (message) => inspector.keys(await readKeyRequest(action, message))),
    ]),
  ]);
}
