// With `workers`, the supervisor has the admin port. It adds up its workers' figures, and proxies every
// other call to one of them. This file is the port on loopback on which a worker answers both kinds.

import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Admin } from '../../config/config.ts';
import { pace } from '../../core/pace.ts';
import { isSecret } from '../../fronts/access.ts';
import type { Logger } from '../../observe/log.ts';
import { slicesOf } from '../../observe/metrics/families.ts';
import type { AdminNode } from '../admin-port.ts';
import { Content, type Requester } from '../api/call.ts';
import { methodOf, pathOf, type RouteMatch, routesAt } from '../api/dispatch.ts';
import type { TopQuery } from '../api/inputs.ts';
import { ApiError } from '../api-error.ts';
import type { NodeFigures } from '../figures.ts';
import type { NodeReport } from '../node-report.ts';
import { JSON_TYPE, json, type Reply, serverFor } from '../reply.ts';

/** What a worker tells its supervisor once it can answer, and after each reload. */
export interface WorkerPortInfo {
  readonly port: number;
  /** Other programs on the machine can reach the port, but only the supervisor has this. */
  readonly secret: string;
  readonly admin: Admin | undefined;
}

/** The header that says what the supervisor wants, as JSON in percent-encoding. */
export const REQUEST_HEADER = 'weirgate-request';

export type WorkerRequest =
  | { readonly caller: Requester }
  | { readonly ask: keyof NodeFigures; readonly query?: TopQuery | undefined };

export interface WorkerPort {
  tellSupervisor(admin: Admin | undefined): void;
  close(): void;
}

export async function openWorkerPort(node: AdminNode, log: Logger): Promise<WorkerPort> {
  const secret = randomBytes(32).toString('hex');
  const server = serverFor((message) => answer(node, secret, message), log);
  await once(server.listen({ host: '127.0.0.1', port: 0, exclusive: true }), 'listening');
  const { port } = server.address() as AddressInfo;
  return {
    // Without a callback, a channel that has just closed would end the process.
    tellSupervisor: (admin) =>
      process.send?.({ port, secret, admin } satisfies WorkerPortInfo, () => {}),
    close: () => server.close().closeAllConnections(),
  };
}

async function answer(node: AdminNode, secret: string, message: IncomingMessage): Promise<Reply> {
  if (!isSecret(message.headers.authorization ?? '', secret))
    throw new ApiError('UNAUTHORIZED', "This is a worker's own port. Use the admin port.");
  const asked: WorkerRequest = JSON.parse(
    decodeURIComponent(message.headers[REQUEST_HEADER] as string),
  );
  if ('caller' in asked)
    return node.handle(
      routesAt(pathOf(message)).get(methodOf(message)) as RouteMatch,
      message,
      asked.caller,
    );
  if (asked.ask === 'report')
    return { content: new Content(JSON_TYPE, linesOf(await node.report())) };
  return { content: json(await node[asked.ask](asked.query as TopQuery)) };
}

/** The metrics follow the rest in slices, since one large piece of JSON would stop the worker's traffic. */
async function* linesOf({ metrics, ...rest }: NodeReport): AsyncGenerator<string> {
  const pause = pace();
  yield `${JSON.stringify(rest)}\n`;
  for (const family of metrics) {
    for (const slice of slicesOf(family)) {
      yield `${JSON.stringify(slice)}\n`;
      await pause();
    }
  }
}
