// Writes the table of routes as an OpenAPI document.

import { z } from 'zod';
import { FORMS, type JsonSchema } from '../../config/fields.ts';
import * as nodeAnswers from './node-answers.ts';
import * as recordAnswers from './record-answers.ts';
import type { Route } from './route.ts';
import { ROUTES } from './routes.ts';
import { Failure } from './shapes.ts';

type Properties = Record<string, JsonSchema>;

const ONCE = {
  name: 'Idempotency-Key',
  in: 'header',
  description: 'A change that is sent again with this within a day happens once.',
  schema: { type: 'string' },
};

const ONLY_IF_NEW = {
  name: 'If-None-Match',
  in: 'header',
  description: 'With this, a name that is taken gets a 412, and nothing changes.',
  schema: { const: '*' },
};

const refTo = (name: string): string => `#/components/schemas/${name}`;
const json = (schema: object): object => ({ 'application/json': { schema } });
const file = (media?: string): object => (media ? { [media]: { schema: { type: 'string' } } } : {});

export function openApiDocument(): object {
  const answers = z.registry<{ id: string }>();
  for (const [id, schema] of Object.entries({ Error: Failure, ...nodeAnswers, ...recordAnswers }))
    answers.add(schema, { id });
  const { schemas } = z.toJSONSchema(answers, { uri: refTo, override: dropSafeBounds });
  const paths: Record<string, Record<string, object>> = {};
  for (const [operation, route] of Object.entries(ROUTES)) {
    const [method = '', path = ''] = operation.split(' ');
    const answer = route.answer && answers.get(route.answer)?.id;
    paths[path] = { ...paths[path], [method.toLowerCase()]: operationOf(path, route, answer) };
  }
  return {
    openapi: '3.1.0',
    info: {
      title: 'Weirgate admin API',
      version: '1',
      license: { name: 'MIT', identifier: 'MIT' },
    },
    servers: [{ url: 'http://127.0.0.1:9090' }],
    security: [{ token: [] }, {}],
    paths,
    components: {
      securitySchemes: {
        token: {
          type: 'http',
          scheme: 'bearer',
          description: 'One of `admin.token`. Without any, only loopback is served.',
        },
      },
      parameters: { once: ONCE, onlyIfNew: ONLY_IF_NEW },
      responses: {
        Error: {
          description: 'Nothing was changed, unless the message says otherwise.',
          content: json({ $ref: refTo('Error') }),
        },
      },
      schemas: Object.fromEntries(
        Object.entries(schemas).map(([name, { $id, $schema, id, ...schema }]) => [name, schema]),
      ),
    },
  };
}

function operationOf(path: string, route: Route, answer: string | undefined): object {
  const { id, summary, access, query, body, upload, once, conditional, media } = route;
  const isOpen = access === 'anyone' || access === 'scraper';
  const parameters = [
    ...Array.from(path.matchAll(/\{(\w+)\}/g), ([, name]) => ({
      name,
      in: 'path',
      required: true,
      schema: { type: 'string' },
    })),
    ...Object.entries((query ? inputSchema(query).properties : {}) as Properties).map(
      ([name, { description, ...schema }]) => ({ name, in: 'query', description, schema }),
    ),
    ...(once ? [{ $ref: '#/components/parameters/once' }] : []),
    ...(conditional ? [{ $ref: '#/components/parameters/onlyIfNew' }] : []),
  ];
  const content = { ...(answer && json({ $ref: refTo(answer) })), ...file(media) };
  return {
    operationId: id,
    summary,
    ...(isOpen ? { security: [] } : { description: `It needs at least the role \`${access}\`.` }),
    parameters: parameters.length > 0 ? parameters : undefined,
    requestBody: (body || upload) && { content: body ? json(bodySchema(body)) : file(upload) },
    responses: {
      [route.status ?? 200]: {
        description: 'Done.',
        content: answer || media ? content : undefined,
      },
      default: { $ref: '#/components/responses/Error' },
    },
  };
}

function inputSchema(schema: z.ZodType): JsonSchema {
  const { $schema, ...described } = z.toJSONSchema(schema, {
    io: 'input',
    override({ zodSchema, jsonSchema }) {
      const forms = FORMS.get(zodSchema);
      if (forms) jsonSchema.anyOf = forms.map(inputSchema);
      // zod leaves out the default of a value that is transformed.
      if (zodSchema instanceof z.ZodDefault) jsonSchema.default = zodSchema.def.defaultValue;
    },
  });
  return described;
}

/** A field that may be left out may also be null. */
function bodySchema(body: z.ZodType): JsonSchema {
  const schema = inputSchema(body);
  for (const [name, field] of Object.entries(schema.properties as Properties))
    if (!(schema.required as string[] | undefined)?.includes(name))
      field.type = [field.type, 'null'];
  return schema;
}

/** zod gives every whole number the bounds of a double, which would only be noise. */
function dropSafeBounds({ jsonSchema }: { jsonSchema: JsonSchema }): void {
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
}
