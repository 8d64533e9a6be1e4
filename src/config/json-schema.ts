import { z } from 'zod';
import { FORMS, type JsonSchema } from './fields.ts';
import { policySchema } from './policy-schema.ts';

/** The policy's JSON Schema, for editors. */
export function policyJsonSchema(): JsonSchema {
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'Weirgate policy',
    ...describe(policySchema('.')),
  };
}

function describe(schema: z.ZodType): JsonSchema {
  const { $schema: _, ...described } = z.toJSONSchema(schema, {
    io: 'input',
    target: 'draft-7',
    override: ({ zodSchema, jsonSchema }) => {
      const forms = FORMS.get(zodSchema);
      if (forms) jsonSchema.anyOf = forms.map(describe);
    },
  });
  return described;
}
