import type { z } from 'zod';
import type { Cors } from '../http/cors.ts';
import { either, flag, ifOtherwiseSound, isMapValue, oneOrList, section, text } from './fields.ts';

const origins = oneOrList(
  text((written) => {
    if (written === '*') return written;
    const url = URL.parse(written);
    if (url && url.href === `${url.origin}/` && !url.host.includes('*')) return url.origin;
    throw new RangeError(`"${written}" is not * or one origin, such as https://app.example.com`);
  }),
  { commas: true },
);

const asMap = section({
  origins: origins.describe('The pages that may call the API, or * for any.'),
  credentials: flag.optional().describe('Whether they may do so with cookies. Default: false.'),
}).refine(({ origins, credentials }) => !(credentials && origins.includes('*')), {
  error: "would let any site act with your users' cookies: list the origins in place of *",
  ...ifOtherwiseSound,
});

export const corsSchema: z.ZodType<Cors> = either(isMapValue, asMap, origins).transform(
  (written) =>
    Array.isArray(written)
      ? { origins: written, credentials: false }
      : { origins: written.origins, credentials: written.credentials ?? false },
);
