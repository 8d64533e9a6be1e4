import { z } from 'zod';
import { FORMS, type JsonSchema } from './fields.ts';
import { policySchema } from './policy-schema.ts';

// Shorter forms are easier to read in place.
const LONGEST_INLINE = 150;

/** The policy's JSON Schema, for editors. */
export function policyJsonSchema(): JsonSchema {
  const names = new Map<string, string>();
  const described = describe(policySchema('.'), names);
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'Weirgate policy',
    ...described,
    definitions: Object.fromEntries([...names].map(([text, name]) => [name, JSON.parse(text)])),
  };
}

/** A form that is long goes among the definitions, where `names` gives it a name by its text. */
function describe(schema: z.ZodType, names: Map<string, string>): JsonSchema {
  const formOf = (form: z.ZodType): JsonSchema => {
    const described = describe(form, names);
    const text = JSON.stringify(described);
    if (text.length <= LONGEST_INLINE) return described;
    if (!names.has(text)) names.set(text, `form${names.size + 1}`);
    return { $ref: `#/definitions/${names.get(text)}` };
  };
  const { $schema: _, ...described } = z.toJSONSchema(schema, {
    io: 'input',
    target: 'draft-7',
    override: ({ zodSchema, jsonSchema }) => {
      const forms = FORMS.get(zodSchema);
      if (forms) jsonSchema.anyOf = forms.map(formOf);
    },
  });
  return described;
}
