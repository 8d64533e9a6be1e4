import type { IncomingMessage } from 'node:http';
import { Registry } from 'prom-client';
import type { Admin } from '../config/config.ts';
import type { Logger } from '../observe/log.ts';
import { exposition } from '../observe/metrics/families.ts';
import { ApiError } from './api-error.ts';
import type { Actor } from './customers/call.ts';
import { OPERATIONS } from './customers/operations.ts';
import { exportFile, importFile } from './export-file.ts';
import { guardApi, guardMetrics, type Visitor } from './guard.ts';
import type { Inspector } from './inspector.ts';
import { joinedLists, rankingsOf } from './rankings.ts';
import {
  KEY_ACTIONS,
  readIdempotencyKey,
  readJsonObject,
  readKeyRequest,
  readTopQuery,
} from './requests.ts';
import { statusOf } from './status.ts';

export interface AdminRequest {
  readonly message: IncomingMessage;
  /** The values in its path, decoded. */
  readonly names: readonly string[];
  readonly query: URLSearchParams;
  readonly actor: Actor;
  mayUseApi(): boolean;
}

export interface Reply {
  readonly status?: number;
  readonly type?: string;
  readonly body?: string | Buffer | AsyncGenerator<string>;
}

export interface AdminRoute {
  readonly guard?: (visitor: Visitor, token: Admin['token']) => void;
  answer(request: AdminRequest): Reply | Promise<Reply>;
}

const NAMES_CALLERS = 'weirgate_fair_queue_key_share';

const OK: Reply = { type: 'text/plain; charset=utf-8', body: 'ok\n' };

export const json = (value: unknown): Reply => ({
  type: 'application/json; charset=utf-8',
  body: `${JSON.stringify(value)}\n`,
});

const api = (answer: AdminRoute['answer']): AdminRoute => ({ guard: guardApi, answer });

/** By method and path, as the OpenAPI file has them. */
export function routesOf(
  inspector: Inspector,
  isReady: () => boolean,
  log: Logger,
): Map<string, AdminRoute> {
  const readiness = (): Reply => {
    if (isReady()) return OK;
    throw new ApiError('NOT_READY', 'This node is starting or draining.');
  };
  const metrics = async (request: AdminRequest): Promise<Reply> => {
    const { metrics: all } = await inspector.report();
    // Any scraper gets the metrics, but callers' names are guarded as they are in the API.
    const shown = request.mayUseApi() ? all : all.filter(({ name }) => name !== NAMES_CALLERS);
    return { type: Registry.PROMETHEUS_CONTENT_TYPE, body: exposition(shown) };
  };
  const top = async (request: AdminRequest): Promise<Reply> => {
    const query = readTopQuery(request.query);
    const lists = await Promise.all([
      inspector.top({ ...query, count: Math.max(query.count, 100) }),
      inspector.topElsewhere(query).catch(() => undefined),
    ]);
    return json(rankingsOf(joinedLists(lists), query));
  };
  const importing = async ({ message, actor }: AdminRequest): Promise<Reply> => {
    const counts = await importFile(inspector, message, actor);
    log.info({ ...counts, ...actor }, 'imported customers');
    return json(counts);
  };

  return new Map<string, AdminRoute>([
    ['GET /healthz', { answer: () => OK }],
    ['GET /readyz', { answer: readiness }],
    ['GET /metrics', { guard: guardMetrics, answer: metrics }],
    ['GET /api/status', api(async () => json(await statusOf(await inspector.report())))],
    ['GET /api/top', api(top)],
    [
      'GET /api/export',
      api(({ actor }) => ({ type: 'application/x-ndjson', body: exportFile(inspector, actor) })),
    ],
    ['POST /api/import', api(importing)],
    ...KEY_ACTIONS.map((action): [string, AdminRoute] => [
      `POST /api/keys/${action}`,
      api(async ({ message, actor }) =>
        json(await inspector.keys(await readKeyRequest(action, message, actor))),
      ),
    ]),
    ...Object.keys(OPERATIONS).map((operation): [string, AdminRoute] => [
      operation,
      api((request) => callOn(inspector, operation, request)),
    ]),
  ]);
}

async function callOn(
  inspector: Inspector,
  operation: string,
  { message, names, query, actor }: AdminRequest,
): Promise<Reply> {
  const { headers } = message;
  const idempotencyKey = readIdempotencyKey(message);
  const hasBody =
    headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
  const body = /^(PUT|POST)/.test(operation) && hasBody ? await readJsonObject(message) : {};
  const given = Object.fromEntries([...query].filter(([, value]) => value !== ''));
  const { status, value, content } = await inspector.customers({
    operation,
    names,
    query: given,
    body,
    idempotencyKey,
    actor,
  });
  return { status, ...(content ?? (value === undefined ? {} : json(value))) };
}
