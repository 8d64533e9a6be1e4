// Describes the decision API as an OpenAPI document. A server never loads this file.

import { z } from 'zod';
import { STATUSES } from './call-error.ts';
import { MAX_LIMITS } from './demand.ts';
import { MAX_IDEMPOTENCY_KEY_LENGTH } from './idempotency.ts';

const amount = z.number().min(0);
const value = z.string().min(1);

const cost = z
  .union([amount, z.record(z.string(), amount)])
  .optional()
  .describe(
    'One number, or a number for each limit by name. It is whole, except in money, where $1.50 is 1.5.',
  );

const figures = {
  allowed: z.boolean(),
  remaining: amount.nullable().describe('What is left. Null if there is no end to it.'),
  retryAfterMs: amount
    .nullable()
    .describe('The least wait after which the cost fits. Null if no wait helps.'),
  resetMs: amount.nullable().describe('The time until the key is as good as unused.'),
  delayMs: amount.describe('How long a queued caller must wait before it proceeds.'),
};

const SCHEMAS = {
  Question: z.strictObject({
    keys: z
      .record(z.string(), z.union([value, z.array(value)]))
      .meta({ minProperties: 1, maxProperties: MAX_LIMITS })
      .describe(
        'For each limit by name, the value of its `by`, or a list if that has several parts.',
      ),
    cost,
  }),
  Decision: z.strictObject({
    ...figures,
    limitedBy: z.string().optional().describe('The refusing limit that needs the longest wait.'),
    reason: z
      .enum([
        'rate-limited',
        'never-fits',
        'out-of-credits',
        'banned',
        'unknown-caller',
        'store-unavailable',
        'table-full',
      ])
      .optional(),
    degraded: z.boolean().describe('Whether it was decided without Redis.'),
    at: z.number().describe('When it was decided, in epoch milliseconds.'),
    id: z.string().optional().describe('Given if there is a cost to settle or a slot to free.'),
    limits: z.record(z.string(), z.strictObject({ ...figures, capacity: amount.nullable() })),
  }),
  Settlement: z.strictObject({ id: z.string(), cost }),
  Settled: z.strictObject({
    settled: z
      .boolean()
      .describe('False if an earlier call settled it, so that this one changed nothing.'),
  }),
  Error: z.strictObject({
    error: z.strictObject({
      code: z.enum(Object.keys(STATUSES)),
      message: z.string(),
      field: z.string().optional().describe('The field or header that is at fault.'),
    }),
  }),
};

type SchemaName = keyof typeof SCHEMAS;

const ONCE = {
  name: 'Idempotency-Key',
  in: 'header',
  description: 'A call that is sent again with this within 10 minutes takes effect once.',
  schema: { type: 'string', minLength: 1, maxLength: MAX_IDEMPOTENCY_KEY_LENGTH },
};

const content = (name: SchemaName): object => ({
  'application/json': { schema: { $ref: `#/components/schemas/${name}` } },
});

const post = (
  operationId: string,
  summary: string,
  [body, answer]: [SchemaName, SchemaName],
  parameters?: object[],
): object => ({
  post: {
    operationId,
    summary,
    parameters,
    requestBody: { required: true, content: content(body) },
    responses: {
      200: { description: 'The answer, which may be a refusal.', content: content(answer) },
      default: { $ref: '#/components/responses/Error' },
    },
  },
});

export function decisionApiDocument(): object {
  const schemas = Object.entries(SCHEMAS).map(([name, schema]) => [
    name,
    { ...z.toJSONSchema(schema), $schema: undefined },
  ]);
  return {
    openapi: '3.1.0',
    info: {
      title: 'Weirgate decision API',
      version: '1',
      license: { name: 'MIT', identifier: 'MIT' },
    },
    servers: [{ url: 'http://127.0.0.1:9003' }],
    security: [{ token: [] }, {}],
    paths: {
      '/v1/consume': post(
        'consume',
        'Charge every limit, or none',
        ['Question', 'Decision'],
        [ONCE],
      ),
      '/v1/peek': post('peek', 'See what consume would answer', ['Question', 'Decision']),
      '/v1/settle': post(
        'settle',
        'Correct the cost and free any slots',
        ['Settlement', 'Settled'],
        [ONCE],
      ),
    },
    components: {
      securitySchemes: {
        token: {
          type: 'http',
          scheme: 'bearer',
          description: '`decisionApi.token`. Without one, only loopback is served.',
        },
      },
      responses: { Error: { description: 'The call got no decision.', content: content('Error') } },
      schemas: Object.fromEntries(schemas),
    },
  };
}
