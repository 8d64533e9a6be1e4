import { METHODS } from 'node:http';
import { distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { parseRange } from '../http/address.ts';
import { parseHeaderName } from '../http/headers.ts';
import type { FieldCondition, Match } from '../policy/match.ts';
import { normalHost } from '../policy/request.ts';
import {
  choice,
  EMPTY,
  either,
  ifOtherwiseSound,
  isMapValue,
  oneOrList,
  section,
  text,
} from './fields.ts';
import { pathPatterns, valuePatterns } from './pattern-schema.ts';

const COMMON_METHODS = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS'];
const lettersOf = (word: string): string => [...word].sort().join('');

/** Any token is a method. But a limit on a misspelt one would never apply, so that is refused. */
function parseMethod(written: string): string {
  const method = written.toUpperCase();
  if (METHODS.includes(method) || method === 'QUERY') return method;
  const isTypo = COMMON_METHODS.some(
    (common) => distance(common, method) < 2 || lettersOf(common) === lettersOf(method),
  );
  if (/^[A-Z][\dA-Z_-]*$/.test(written) && !isTypo && !/^(ANY|ALL)$/.test(method)) return method;
  throw new RangeError(`"${written}" is not an HTTP method, such as GET or POST`);
}

const method = text(parseMethod, { examples: COMMON_METHODS });

function parseHost(written: string): string {
  const name = normalHost(written);
  if (/^(\*\.)?[\w.-]+$|^\[[\da-f:.]+\]$/.test(name)) return name;
  throw new RangeError(
    `"${written}" is not a host, such as api.example.com or *.example.com. For a pattern, write { like: … } or { regex: … }`,
  );
}

const hostPatterns = valuePatterns(parseHost).refine(
  (all) =>
    !all.some((each) => typeof each !== 'string' && /[\w*]:(\d+|\*|\\d\+)\$?$/.test(each.text)),
  { error: 'is matched without its port: remove that from the pattern' },
);
const host = either(
  (value) => typeof value === 'string',
  oneOrList(text(parseHost), { commas: true }),
  hostPatterns,
);
const values = valuePatterns();

/** A name that must be present, `name: value`, or a map of names to their values. */
function fieldConditions(parseName: (written: string) => string): z.ZodType<FieldCondition[][]> {
  const asText = text((written): FieldCondition[] => {
    const [, name = '', value] = /^([^:=]*)(?:[:=](.*))?$/s.exec(written) ?? [];
    const { data, error } = value?.trim()
      ? values.safeParse(value)
      : { data: undefined, error: undefined };
    if (error) throw new RangeError(error.issues[0]?.message);
    return [{ name: parseName(name), values: data }];
  });
  const asMap = z
    .record(text(parseName), values, {
      error: (issue) =>
        issue.code === 'invalid_key' ? 'is not a name that can be sent' : undefined,
    })
    .refine((map) => Object.keys(map).length > 0, EMPTY)
    .transform((map) => Object.entries(map).map(([name, values]) => ({ name, values })));
  return oneOrList(either(isMapValue, asMap, asText));
}

function parseFieldName(written: string): string {
  if (written.trim() === '') throw new RangeError('needs a name');
  return written.trim();
}

export const ranges = oneOrList(text(parseRange), { commas: true, mayBeEmpty: true });

const CALLERS = ['known', 'anonymous'] as const;
const fields = fieldConditions(parseFieldName);

const ofRequest = {
  method: oneOrList(method, { commas: true }).optional().describe('GET matches HEAD too.'),
  path: pathPatterns.optional().describe(':name is one segment, and a final /* is any rest.'),
  host: host.optional().describe('A name, or *.example.com.'),
  ip: oneOrList(text(parseRange), { commas: true })
    .optional()
    .describe('Client addresses or CIDR ranges.'),
  header: fieldConditions(parseHeaderName)
    .optional()
    .describe('A header that must be present, or a map of headers to their values.'),
  query: fields.optional().describe('A parameter that must be present, or a map to values.'),
  cookie: fields.optional().describe('A cookie that must be present, or a map to values.'),
};

const ofCaller = {
  consumer: values.optional().describe('The holder of its API key.'),
  tenant: values.optional().describe('Its verified tenant.'),
  plan: values
    .transform((all) => all.map((each) => (typeof each === 'string' ? each.toLowerCase() : each)))
    .optional()
    .describe('Its verified plan.'),
  caller: choice(CALLERS).optional().describe('Whether it has a valid key or token.'),
};

const ofBody = {
  body: fields.optional().describe('A dotted field of a JSON or form body, or a map to values.'),
};

/** How much is known of a request when a match is tried. */
const SHAPES = {
  request: ofRequest,
  caller: { ...ofRequest, ...ofCaller },
  body: { ...ofRequest, ...ofBody, ...ofCaller },
};

/** One match, or alternatives. */
export const matches = (known: keyof typeof SHAPES): z.ZodType<Match[]> =>
  oneOrList(section(SHAPES[known]));

/** The entries of `exempt`, `public` or `except`. `effect` is what one with no condition would do. */
export function strictMatches(known: keyof typeof SHAPES, effect: string): z.ZodType<Match[]> {
  const entry = section(SHAPES[known]).refine((match) => Object.keys(match).length > 0, {
    error: `would ${effect}: give it a path, an ip or another condition`,
    ...ifOtherwiseSound,
  });
  return oneOrList(entry, { mayBeEmpty: true });
}
