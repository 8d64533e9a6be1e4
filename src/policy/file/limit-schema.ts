import { z } from 'zod';
import { defineLimit } from '../../core/limit.ts';
import {
  ALGORITHM_NAMES,
  type LimitOptions,
  type LimitSettings,
  type Problem,
  readLimitOptions,
  SYNC_MODES,
} from '../../core/limit-options.ts';
import { KEY_PART_FORMS, type KeyPart, keyReader, parseKeyPart } from '../identity.ts';
import type { Rule } from '../policy.ts';
import {
  evenIfFaulty,
  flag,
  isMapValue,
  type JsonSchema,
  oneOrList,
  scalar,
  section,
  text,
  wholeNumber,
} from './fields.ts';
import { matchSchema } from './match-schema.ts';

/** Described here, but read by `readLimitOptions`, so that a file and the library agree. */
const option = (jsonSchema: JsonSchema, description: string): z.ZodOptional<z.ZodType> =>
  scalar(jsonSchema, (value) => value)
    .optional()
    .describe(description);

const optionFields: Record<keyof LimitOptions, z.ZodOptional<z.ZodType>> = {
  rate: option({ type: 'string' }, 'A count and a period, such as 100/min or 5/10s.'),
  algorithm: option({ enum: ALGORITHM_NAMES }, 'Default: token-bucket.'),
  burst: option({ type: 'integer', minimum: 1 }, "A bucket's capacity. Default: the rate's count."),
  queue: option({ type: 'integer', minimum: 0 }, "How many tokens' worth of requests may wait."),
  start: option({ enum: ['full', 'empty'] }, "How a new key's bucket starts. Default: full."),
  timezone: option({ type: 'string' }, 'The IANA zone of a calendar window. Default: UTC.'),
  sync: option({ enum: SYNC_MODES }, 'How nodes share it through Redis. Default: exact.'),
  syncInterval: option({ type: 'string' }, 'How often periodic reconciles. Default: 200ms.'),
  shadow: option({ type: 'boolean' }, 'Count and report, but never refuse or delay.'),
};

// In a list, YAML reads `header: X-Tenant` as a map.
const keyPart = z.preprocess(
  (value) => (isMapValue(value) ? Object.entries(value).flat().join(':') : value),
  text(parseKeyPart, { examples: KEY_PART_FORMS }),
);

const limitFields = section({
  ...optionFields,
  by: oneOrList(keyPart, { commas: true }).optional().describe('What has a bucket. Default: ip.'),
  match: matchSchema.optional().describe('The requests that it applies to. Default: all.'),
  cost: wholeNumber(0).optional().describe('The tokens that a request takes. Default: 1.'),
  fingerprint: flag.optional().describe('Hash header, query and cookie values. Default: true.'),
});

export type WrittenLimit = z.output<typeof limitFields>;

export const limitSchema = limitFields
  .superRefine((written, context) => {
    const faulty = new Set(context.issues.map(({ path }) => path?.[0]));
    const settings = readLimitOptions(written);
    const problems = Array.isArray(settings) ? settings : [];
    if (!faulty.has('by') && !faulty.has('match')) problems.push(...keyProblems(written));
    for (const { key, message } of problems) {
      if (!faulty.has(key)) context.addIssue({ code: 'custom', path: [key], message });
    }
  }, evenIfFaulty)
  .meta({ required: ['rate'] });

function* keyProblems({ by = [], match }: WrittenLimit): Generator<Problem> {
  const paths = match?.path ?? [];
  for (const { kind, name } of by) {
    if (kind === 'endpoint' && paths.length === 0) {
      yield {
        key: 'by',
        message:
          'endpoint needs the endpoints listed, as in match: { path: [/users/:id, /search] }',
      };
    }
    if (kind === 'param' && !paths.some(({ segments }) => segments.includes(`:${name}`))) {
      yield { key: 'by', message: `param:${name} needs a match.path with the segment :${name}` };
    }
  }
}

const BY_ADDRESS: KeyPart[] = [{ kind: 'ip', name: '' }];

export function ruleFrom(name: string, written: WrittenLimit, ipv6Prefix: number): Rule {
  const { by = BY_ADDRESS, match = {}, cost = 1, fingerprint = true } = written;
  return {
    limit: defineLimit(name, readLimitOptions(written) as LimitSettings),
    match,
    keyOf: keyReader(by, { ipv6Prefix, fingerprint }),
    cost,
  };
}
