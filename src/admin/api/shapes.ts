// What the schemas of answers are built from. They are never parsed: they give types and the OpenAPI file.

import { z } from 'zod';

type Frozen<Value> = unknown extends Value
  ? Value
  : { readonly [Key in keyof Value]: Frozen<Value[Key]> };

export type Of<Schema> = Frozen<z.output<Schema>>;

export const [text, whole, number, flag] = [z.string(), z.int(), z.number(), z.boolean()];
export const [object, list] = [z.strictObject, z.array];

export const scope = z
  .enum(['fleet', 'node'])
  .describe('`node` on the memory store, and while Redis is away.');

/** Whole tokens, or money in units of its currency, such as 1.5 for $1.50. */
export const amount = number;

export const currency = text
  .optional()
  .describe(
    'Set for a limit in money. Its figures are then in units of this, such as 1.5 for $1.50.',
  );

export const next = text.nullable().describe('The `after` of the next page.');

export const Failure = object({
  error: object({
    code: text,
    message: text.describe('For a bad field, it starts with the name of that.'),
  }),
});
