// This folder is the admin port: metrics, health checks, the admin API and the dashboard. This file
// serves it, and api/routes.ts lists what it answers.

import type { IncomingMessage, Server } from 'node:http';
import type { Admin } from '../config/config.ts';
import type { Logger } from '../observe/log.ts';
import { listen } from '../transport/listen.ts';
import type { Content, Requester } from './api/call.ts';
import { dispatch, methodOf, pathOf, type RouteMatch, routesAt } from './api/dispatch.ts';
import { ApiError } from './api-error.ts';
import type { NodeFigures } from './figures.ts';
import { authorize } from './guard.ts';
import { type Reply, serverFor } from './reply.ts';
import { readStaticFiles } from './static-files.ts';

/** What is behind the port: this process, or its workers. */
export interface AdminNode extends NodeFigures {
  /** Has one serving process run a route's `handle`. */
  handle(match: RouteMatch, message: IncomingMessage, caller: Requester): Promise<Reply>;
}

export class AdminPort {
  url = '';
  /** Whether the node has started, and is not yet draining. */
  isServing = false;
  private readonly server: Server;
  private readonly figures: NodeFigures;

  static async open(admin: Admin, node: AdminNode, log: Logger): Promise<AdminPort> {
    const port = new AdminPort(admin.tokens, node, await readStaticFiles(), log);
    port.url = `http://${await listen(port.server, admin.listen)}`;
    port.server.on('error', (err) => log.error({ err }, 'the admin port failed'));
    return port;
  }

  private constructor(
    public tokens: Admin['tokens'],
    private readonly node: AdminNode,
    private readonly files: ReadonlyMap<string, Content>,
    log: Logger,
  ) {
    this.server = serverFor((message) => this.answer(message), log);
    this.figures = {
      isReady: async () => this.isServing && node.isReady(),
      report: () => node.report(),
      top: (query) => node.top(query),
      topElsewhere: (query) => node.topElsewhere(query),
    };
  }

  close(): void {
    this.server.close();
    this.server.closeAllConnections();
  }

  private async answer(message: IncomingMessage): Promise<Reply> {
    const [method, path] = [methodOf(message), pathOf(message)];
    const [file, matches] = [this.files.get(path), routesAt(path)];
    if (file && method === 'GET') return { content: file };
    const match = matches.get(method);
    // Even which paths and methods exist is told only to those who may use the API.
    const caller = authorize(message, this.tokens, match?.route.access ?? 'viewer');
    if (match === undefined) throw noRoute(file ? ['GET'] : [...matches.keys()]);
    const { show } = match.route;
    return show
      ? dispatch(match, message, caller, (call) => show(this.figures, call))
      : this.node.handle(match, message, caller);
  }
}

function noRoute(methods: readonly string[]): ApiError {
  if (methods.length === 0) return new ApiError('NOT_FOUND', 'There is nothing at this path.');
  const allow = methods.join(', ').replace('GET', 'GET, HEAD');
  return new ApiError('METHOD_NOT_ALLOWED', `This path takes ${allow}.`, { allow });
}
