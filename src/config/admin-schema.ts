import type { z } from 'zod';
import type { Admin, AdminRole, AdminToken } from './config.ts';
import { choice, either, isMapValue, named, section, text } from './fields.ts';
import { endpointSchema } from './network-schema.ts';

/** Each may do all that those before it may. */
export const ADMIN_ROLES: readonly AdminRole[] = ['viewer', 'support', 'admin'];

const withRole = section({
  secret: text(String).describe('The token itself.'),
  role: choice(ADMIN_ROLES).optional().describe('Default: admin.'),
});

const byName = named('token', '{ billing: TOKEN }', either(isMapValue, withRole, text(String)));

const tokens = either(isMapValue, byName, text(String)).transform((written, context) => {
  const all = Object.entries(typeof written === 'string' ? { admin: written } : written).map(
    ([name, token]): AdminToken =>
      typeof token === 'string'
        ? { name, secret: token, role: 'admin' }
        : { name, secret: token.secret, role: token.role ?? 'admin' },
  );
  for (const { name, secret, role } of all) {
    // `{ secret: x, role: support }` would read as two named tokens, and make "support" an admin's secret.
    const isRole = ADMIN_ROLES.some((each) => each === secret.toLowerCase());
    if (/^roles?$/i.test(name) || (isRole && all.length > 1))
      context.addIssue(
        'give a token with a role a name, as in { ann: { secret: TOKEN, role: support } }',
      );
    const first = all.find((each) => each.secret === secret) as AdminToken;
    if (first.role !== role)
      context.addIssue(
        `${first.name} and ${name} have one secret but different roles: give each its own`,
      );
  }
  return all;
});

const asMap = section({
  listen: endpointSchema.describe('host:port, or a port for every interface.'),
  token: tokens
    .optional()
    .describe('One, or several by name. Without any, the API answers on loopback only.'),
});

export const adminSchema: z.ZodType<Admin> = either(isMapValue, asMap, endpointSchema).transform(
  (written) =>
    'listen' in written
      ? { listen: written.listen, tokens: written.token }
      : { listen: written, tokens: undefined },
);
