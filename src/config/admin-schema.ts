import type { z } from 'zod';
import { named } from './allowances.ts';
import type { Admin } from './config.ts';
import { either, isMapValue, section, text } from './fields.ts';
import { endpointSchema } from './network-schema.ts';

const asMap = section({
  listen: endpointSchema.describe('host:port, or a port for every interface.'),
  token: either(isMapValue, named('token', '{ billing: TOKEN }', text(String)), text(String))
    .optional()
    .describe('One, or several by name. Without any, the API answers on loopback only.'),
});

export const adminSchema: z.ZodType<Admin> = either(isMapValue, asMap, endpointSchema).transform(
  (written) =>
    'listen' in written
      ? { listen: written.listen, token: written.token }
      : { listen: written, token: undefined },
);
