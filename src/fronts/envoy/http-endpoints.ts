import type { Span, Tracer } from '../../core/tracing.ts';
import { clientKeyOf } from '../../http/address.ts';
import { STREAM_TIMEOUT_MS } from '../../transport/grpc/http2/connection.ts';
import { MAX_MESSAGE_BYTES } from '../../transport/grpc/messages.ts';
import type { Incoming } from '../../transport/incoming.ts';
import { NO_BYTES } from '../../transport/request-body.ts';
import type { TimeSlices, Turns } from '../../transport/time-slices.ts';
import { hasTooManyFields, requestFromJson, responseToJson } from './json.ts';
import { CallError, OK } from './messages.ts';
import type { RateLimitService } from './service.ts';

export type HttpReply = [status: number, body: string, type?: string];
export type Endpoints = Record<string, (incoming: Incoming) => HttpReply | Promise<HttpReply>>;

const BAD_REQUEST: HttpReply = [400, 'Bad Request\n'];
const INTERNAL_ERROR: HttpReply = [500, 'Internal Server Error\n'];
const TOO_LATE: HttpReply = [408, 'Request Timeout\n'];
const TOO_LARGE: HttpReply = [413, 'Content Too Large\n'];

/** A handler that serves each path by any method. */
export function serving(endpoints: Endpoints): (incoming: Incoming) => void {
  const replyTo = async (incoming: Incoming): Promise<HttpReply> => {
    const { target, fault } = incoming.request;
    if (fault) return BAD_REQUEST;
    const path = target.replace(/\?.*/s, '');
    const endpoint = Object.hasOwn(endpoints, path) ? endpoints[path] : undefined;
    return endpoint ? endpoint(incoming) : [404, 'Not Found\n'];
  };
  return async (incoming) => send(incoming, await replyTo(incoming).catch(() => INTERNAL_ERROR));
}

function send(
  incoming: Incoming,
  [status, text, type = 'text/plain; charset=utf-8']: HttpReply,
): void {
  const body = Buffer.from(text).toString('latin1');
  incoming.send({
    status,
    headers: ['content-type', type, 'content-length', `${body.length}`],
    body,
  });
}

export function mainEndpoints(
  service: RateLimitService,
  time: TimeSlices,
  isHealthy: () => boolean,
  tracer: Tracer | undefined,
): Endpoints {
  const replyToJson = async (incoming: Incoming, span: Span | undefined): Promise<HttpReply> => {
    const bytes = await readInTime(incoming);
    if (bytes === undefined) return TOO_LARGE;
    return answerJson(service, bytes, turnsOf(incoming, time), span);
  };
  return {
    '/healthcheck': () => (isHealthy() ? [200, 'OK'] : [500, '']),
    '/json': async (incoming) => {
      const span = tracer?.startSpan(incoming.request);
      const reply = await replyToJson(incoming, span).catch(() => INTERNAL_ERROR);
      const { version, isSecure, gone, isOver } = incoming;
      span?.end({ version, isSecure, gone, status: isOver ? incoming.status : reply[0] });
      return reply;
    },
  };
}

/** The budget no longer counts a body whose caller has left, so the work on it stops. */
function turnsOf(incoming: Incoming, time: TimeSlices): Turns {
  const client = clientKeyOf(incoming.request.peer);
  return {
    inTurn: (step) =>
      time.run(client, () => {
        if (incoming.isOver) throw new CallError('the caller has left');
        return step();
      }),
  };
}

/** A body has the same size and time as a gRPC call. The server counts it against its budget. */
async function readInTime(incoming: Incoming): Promise<Buffer | undefined> {
  const { body } = incoming;
  if (body === undefined) return NO_BYTES;
  const timer = setTimeout(() => send(incoming, TOO_LATE), STREAM_TIMEOUT_MS);
  // A timer that outlived its caller would keep the body in memory.
  incoming.onEnd(() => clearTimeout(timer));
  const bytes = await body.read(MAX_MESSAGE_BYTES);
  clearTimeout(timer);
  return bytes;
}

async function answerJson(
  service: RateLimitService,
  bytes: Buffer,
  turns: Turns,
  span: Span | undefined,
): Promise<HttpReply> {
  if (await turns.inTurn(() => hasTooManyFields(bytes))) return TOO_LARGE;
  const request = await requestFromJson(bytes, turns);
  if (request === undefined) return BAD_REQUEST;
  try {
    const response = await service.shouldRateLimit(request, turns, span);
    return [response.overallCode === OK ? 200 : 429, responseToJson(response), 'application/json'];
  } catch (error) {
    if (error instanceof CallError) return BAD_REQUEST;
    throw error;
  }
}

export function debugEndpoints(service: RateLimitService): Endpoints {
  return {
    '/': () => [200, '/rlconfig: the rules that are loaded\n'],
    '/rlconfig': () => [200, service.describeRules()],
  };
}
