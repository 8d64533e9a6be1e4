import type { z } from 'zod';
import type { AdminRole } from '../../config/config.ts';
import type { NodeFigures } from '../figures.ts';
import type { Call, Content, Context } from './call.ts';
import type { Of } from './shapes.ts';

/** The least role that may call it. A scraper needs no token, but must not be another site's page. */
export type Access = 'anyone' | 'scraper' | AdminRole;

type Handler<Subject, Query, Body, Answer> = (
  subject: Subject,
  call: Call<Query, Body>,
) => Promise<Answer | Content>;

/** One row of the table. It has one of `handle` and `show`. */
export interface Route<Query = unknown, Body = unknown, Answer = unknown> {
  readonly id: string;
  readonly summary: string;
  readonly access: Access;
  readonly query?: z.ZodType<Query>;
  readonly body?: z.ZodType<Body>;
  /** The media type of a file that it takes in place of a body. */
  readonly upload?: string;
  /** Whether an Idempotency-Key makes it happen once. */
  readonly once?: true;
  /** Whether `If-None-Match: *` keeps it from replacing a record. */
  readonly conditional?: true;
  /** Default: 200. */
  readonly status?: number;
  readonly answer?: z.ZodType<Answer>;
  /** The media type of an answer that is not JSON. */
  readonly media?: string;
  /** Runs in one serving process. */
  readonly handle?: Handler<Context, Query, Body, Of<z.ZodType<NoInfer<Answer>>>>;
  /** Answers from the figures of the whole node, which with `workers` only the supervisor has. */
  readonly show?: Handler<NodeFigures, Query, Body, Of<z.ZodType<NoInfer<Answer>>>>;
}

/** Has the compiler hold a route's handler to its schemas. */
export const route = <Query, Body, Answer = undefined>(row: Route<Query, Body, Answer>): Route =>
  row as Route;
