// The setting `database`. No message repeats the URL, which may hold a password.

import type { z } from 'zod';
import type { PostgresOptions } from '../customers/database/postgres/connection.ts';
import { either, isMapValue, section, text } from './fields.ts';

export const NO_DATABASE = 'none';
const DEFAULT_SCHEMA = 'weirgate';

function readUrl(written: string): string {
  // A URL of a Unix socket has no host, which `URL` does not allow after a user name.
  if (/^postgres(ql)?:\/\//.test(written) && URL.canParse(written.replace('@/', '@localhost/')))
    return written;
  throw new RangeError(
    'must be a URL such as postgres://USER:PASSWORD@HOST/NAME, with any @, / or # in the password percent-encoded',
  );
}

function readSchema(written: string): string {
  if (/^[a-z_][a-z\d_]{0,62}$/.test(written)) return written;
  throw new RangeError('must be a name of small letters, digits and underscores');
}

const asMap = section({
  url: text(readUrl).describe('A postgres:// URL.'),
  schema: text(readSchema)
    .optional()
    .describe(`The schema of Weirgate's tables. Default: ${DEFAULT_SCHEMA}.`),
}).transform(({ url, schema = DEFAULT_SCHEMA }) => ({ url, schema }));

const asText = text((written) =>
  written.toLowerCase() === NO_DATABASE
    ? NO_DATABASE
    : { url: readUrl(written), schema: DEFAULT_SCHEMA },
);

export const databaseSchema: z.ZodType<PostgresOptions | typeof NO_DATABASE> = either(
  isMapValue,
  asMap,
  asText,
);
