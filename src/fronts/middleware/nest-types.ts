import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Decision } from '../../core/decision.ts';
import type { Decided } from './options.ts';
import type { ParsedFields } from './parsed-fields.ts';

/** What a request has on Express and on Fastify alike. Annotate a parameter for more. */
export interface NestRequest extends IncomingMessage, Decided {
  ip: string;
  body?: ParsedFields;
  params: ParsedFields;
  query: ParsedFields;
  user?: ParsedFields;
}

/** What a response has on both. */
export interface NestResponse extends ServerResponse {
  status(code: number): this;
  header(name: string, value: string): this;
  send(body?: unknown): this;
}

export interface RefusalOption<Request, Response> {
  /** May throw an exception of your own for a refused request, or answer it. Its headers are already set. */
  onRefusal?: ((request: Request, response: Response, decision: Decision) => unknown) | undefined;
}
