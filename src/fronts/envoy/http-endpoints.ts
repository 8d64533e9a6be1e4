import type { IncomingMessage, ServerResponse } from 'node:http';
import { readBody } from '../../transport/bodies.ts';
import { requestFromJson, responseToJson } from './json.ts';
import { CallError, OK } from './messages.ts';
import type { RateLimitService } from './service.ts';

// As for a gRPC message.
const MAX_BODY_BYTES = 4 * 2 ** 20;

export type HttpReply = [status: number, body: string, type?: string];
export type Endpoints = Record<
  string,
  (message: IncomingMessage) => HttpReply | Promise<HttpReply>
>;

/** A handler that serves each path by any method. */
export function serving(
  endpoints: Endpoints,
): (message: IncomingMessage, response: ServerResponse) => void {
  const replyTo = async (message: IncomingMessage): Promise<HttpReply> => {
    const path = (message.url ?? '').replace(/\?.*/s, '');
    const endpoint = Object.hasOwn(endpoints, path) ? endpoints[path] : undefined;
    return endpoint ? endpoint(message) : [404, 'Not Found\n'];
  };
  return async (message, response) => {
    const [status, body, type = 'text/plain; charset=utf-8'] = await replyTo(message).catch(
      (): HttpReply => [500, 'Internal Server Error\n'],
    );
    const length = Buffer.byteLength(body);
    response.writeHead(status, { 'content-type': type, 'content-length': length }).end(body);
  };
}

export function mainEndpoints(service: RateLimitService, isHealthy: () => boolean): Endpoints {
  return {
    '/healthcheck': () => (isHealthy() ? [200, 'OK'] : [500, '']),
    '/json': async (message) => {
      const text = await readBody(message, MAX_BODY_BYTES);
      return text === undefined ? [413, 'Content Too Large\n'] : answerJson(service, text);
    },
  };
}

async function answerJson(service: RateLimitService, text: string): Promise<HttpReply> {
  const badRequest: HttpReply = [400, 'Bad Request\n'];
  const request = requestFromJson(text);
  if (request === undefined) return badRequest;
  try {
    const response = await service.shouldRateLimit(request);
    return [response.overallCode === OK ? 200 : 429, responseToJson(response), 'application/json'];
  } catch (error) {
    if (error instanceof CallError) return badRequest;
    throw error;
  }
}

export function debugEndpoints(service: RateLimitService): Endpoints {
  return {
    '/': () => [200, '/rlconfig: the rules that are loaded\n'],
    '/rlconfig': () => [200, service.describeRules()],
  };
}
