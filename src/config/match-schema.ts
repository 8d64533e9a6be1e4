import { METHODS } from 'node:http';
import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { parseRange } from '../policy/address.ts';
import { parseHeaderName } from '../policy/keys.ts';
import type { HeaderCondition, StrictMatch } from '../policy/match.ts';
import { parsePathPattern } from '../policy/paths.ts';
import { normalHost } from '../policy/request.ts';
import { EMPTY, either, isMapValue, oneOrList, section, text } from './fields.ts';

const COMMON_METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'];
const lettersOf = (word: string): string => [...word].sort().join('');

/** Any token is a method. But a limit on a misspelt one would never apply, so that is refused. */
function parseMethod(written: string): string {
  const method = written.toUpperCase();
  if (METHODS.includes(method) || method === 'QUERY') return method;
  const isSlip = COMMON_METHODS.some(
    (common) => distance(common, method) < 2 || lettersOf(common) === lettersOf(method),
  );
  if (/^[A-Z][\dA-Z_-]*$/.test(written) && !isSlip && !/^(ANY|ALL)$/.test(method)) return method;
  throw new RangeError(`"${written}" is not an HTTP method, such as GET or POST`);
}

const method = text(parseMethod, { examples: COMMON_METHODS });

const host = text((written) => {
  const name = normalHost(written);
  if (/^(\*\.)?[\w.-]+$|^\[[\da-f:.]+\]$/.test(name)) return name;
  throw new RangeError(`"${written}" is not a host, such as api.example.com or *.example.com`);
});

const path = text((written) => {
  if (/,\s*\//.test(written)) throw new RangeError(`write several paths as a list: [${written}]`);
  return parsePathPattern(written);
});

const headerAsText = text((written): HeaderCondition[] => {
  const [, name = '', value] = /^([^:=]*)(?:[:=](.*))?$/s.exec(written) ?? [];
  return [{ name: parseHeaderName(name), values: value ? [value.trim()] : undefined }];
});

const headersAsMap = z
  .record(
    text(parseHeaderName),
    oneOrList(text(String, { type: ['string', 'number', 'boolean'] })),
    {
      error: (issue) => (issue.code === 'invalid_key' ? 'is not a header name' : undefined),
    },
  )
  .refine((map) => Object.keys(map).length > 0, EMPTY)
  .transform((map) => Object.entries(map).map(([name, values]) => ({ name, values })));

export const ranges = oneOrList(text(parseRange), { commas: true, mayBeEmpty: true });

const matchFields = {
  method: oneOrList(method, { commas: true }).optional().describe('GET matches HEAD too.'),
  path: oneOrList(path).optional().describe(':name is one segment, and a final * is any rest.'),
  host: oneOrList(host, { commas: true }).optional().describe('A name, or *.example.com.'),
  header: oneOrList(either(isMapValue, headersAsMap, headerAsText))
    .optional()
    .describe('A header that must be present, or a map of headers to their values.'),
};

export const matchSchema = section(matchFields);

/** The entries of `exempt` or `public`. `effect` is what one with no condition would do. */
export function strictMatches(effect: string): z.ZodType<StrictMatch[]> {
  const entry = section({
    ...matchFields,
    ip: ranges.optional().describe('Client addresses or CIDR ranges.'),
  }).refine((match) => Object.keys(match).length > 0, {
    error: `would ${effect}: give it a path, an ip or another condition`,
    when: ({ issues }) => issues.length === 0,
  });
  return oneOrList(entry, { mayBeEmpty: true });
}
