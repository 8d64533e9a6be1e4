import { z } from 'zod';
import { fairQueue } from '../algorithms/fair-queue.ts';
import { ALGORITHM_NAMES, algorithmIfNamed } from '../algorithms/index.ts';
import { type LimitKey, type Problem, readLimitOptions } from '../algorithms/limit-options.ts';
import { SYNC_MODES } from '../core/limit.ts';
import { TOKEN_KINDS } from '../metering/llm/tariff.ts';
import { KEY_PART_FORMS, parseKeyPart } from '../policy/keys.ts';
import { parseGatewaySettle, readStatuses } from '../policy/options.ts';
import { changeSchema, numberFields, option } from './allowances.ts';
import { notifyAtSchema } from './billing-schema.ts';
import {
  choice,
  either,
  evenIfFaulty,
  flag,
  isMapValue,
  joinIfMap,
  named,
  oneOrList,
  readWhole,
  scalar,
  section,
  text,
  wholeNumber,
} from './fields.ts';
import { matches, strictMatches } from './match-schema.ts';
import { refusalSchema } from './refusal-schema.ts';

const optionFields: Record<LimitKey, z.ZodOptional<z.ZodType>> = {
  ...numberFields,
  algorithm: option({ enum: ALGORITHM_NAMES }, 'Default: token-bucket.'),
  start: option({ enum: ['full', 'empty'] }, "How a new key's bucket starts. Default: full."),
  timezone: option({ type: 'string' }, 'The IANA zone of a calendar window. Default: UTC.'),
  sync: option({ enum: SYNC_MODES }, 'How nodes share it through Redis. Default: exact.'),
  syncInterval: option({ type: 'string' }, 'How often periodic reconciles. Default: 200ms.'),
  maxWait: option(
    { type: 'string' },
    'The longest wait in a fair queue. Default: 1s to 30s, by the latency.',
  ),
  shadow: option({ type: 'boolean' }, 'Count and report, but never refuse or delay.'),
  ban: either(
    isMapValue,
    section({
      for: scalar({ type: 'string' }, String).describe('How long a ban lasts.'),
      after: option({ type: 'integer', minimum: 1 }, 'The refusals that earn one. Default: 1.'),
      upTo: option({ type: 'string' }, 'Each further ban within a day doubles, up to this.'),
    }),
    text(String),
  )
    .optional()
    .describe('Shut out a key that is refused, for this long.'),
};

const keyPart = z.preprocess(joinIfMap, text(parseKeyPart, { examples: KEY_PART_FORMS }));

const status = text(String, { type: ['string', 'integer'], examples: ['2xx', 404] });

const limitFields = section({
  ...optionFields,
  overage: numberFields.overage,
  notifyAt: notifyAtSchema
    .optional()
    .describe('The shares of the count that each give an event, such as [80%, 100%].'),
  at: choice(['app'])
    .optional()
    .describe("Leave it to the application's middleware. A gateway leaves it out."),
  by: oneOrList(keyPart, { commas: true }).optional().describe('What has a bucket. Default: ip.'),
  match: matches('body').optional().describe('The requests that it applies to. Default: all.'),
  except: strictMatches('body', 'lift the limit for every request')
    .optional()
    .describe('Requests that it is lifted for.'),
  cost: wholeNumber(0).optional().describe('The tokens that a request takes. Default: 1.'),
  costs: oneOrList(section({ match: matches('body'), cost: wholeNumber(0) }))
    .optional()
    .describe('The first that matches takes the place of cost.'),
  priority: section({
    high: strictMatches('body', 'put every request first')
      .optional()
      .describe('Requests that go before the rest.'),
    low: matches('body').optional().describe('Requests that go after the rest.'),
  })
    .optional()
    .describe('Which requests a fair queue serves first.'),
  refusal: refusalSchema.optional().describe("Its own answer, in place of the policy's."),
  tokens: choice(TOKEN_KINDS)
    .optional()
    .describe("Count a language model's tokens, in place of requests."),
  cached: flag
    .optional()
    .describe('Whether tokens counts input that was read from a cache. Default: true.'),
  fingerprint: flag
    .optional()
    .describe('Hash header, query, cookie and body values. Default: true.'),
  plans: named('plan', '{ pro: { rate: 1000/min }, staff: unlimited }', changeSchema)
    .optional()
    .describe('Other numbers for the callers on a plan, or unlimited.'),
  settle: z
    .preprocess(
      joinIfMap,
      text(parseGatewaySettle, { examples: ['header:X-Tokens-Used', 'body:cost'] }),
    )
    .optional()
    .describe('The response header, trailer or JSON field that has the real cost.'),
  refundOn: readWhole(readStatuses, status, z.array(status).min(1))
    .optional()
    .describe('Statuses that cost nothing.'),
});

export type WrittenLimit = z.output<typeof limitFields>;

/** It is asked of faulty limits too, where a plan may be anything. */
function isBilled({ overage, notifyAt, plans }: WrittenLimit): boolean {
  const hasOverage = (plan: unknown): boolean => Boolean(Object(plan).overage);
  return Boolean(overage || notifyAt?.length) || Object.values(plans ?? {}).some(hasOverage);
}

export const limitSchema = limitFields
  .superRefine((written, context) => {
    const faulty = new Set(context.issues.map(({ path }) => path?.[0]));
    const settings = readLimitOptions(written, isBilled(written));
    const problems = Array.isArray(settings) ? settings : [];
    const algorithm = algorithmIfNamed(written.algorithm);
    if (algorithm?.hasSlots) problems.push(...slotProblems(written, algorithm.name));
    if (written.priority && algorithm && algorithm !== fairQueue)
      problems.push({ key: 'priority', message: 'needs algorithm: fair-queue' });
    if (
      written.cached !== undefined &&
      (written.tokens ?? 'output') === 'output' &&
      !faulty.has('tokens')
    )
      problems.push({
        key: 'cached',
        message: 'needs tokens: total or input. In money, set the price cachedInput',
      });
    if (!faulty.has('by') && !faulty.has('match')) problems.push(...keyProblems(written));
    for (const { key, message } of problems) {
      if (!faulty.has(key)) context.addIssue({ code: 'custom', path: [key], message });
    }
  }, evenIfFaulty)
  .meta({
    anyOf: [
      { required: ['rate'] },
      { required: ['max'] },
      { required: ['algorithm'], properties: { algorithm: { enum: [fairQueue.name] } } },
    ],
  });

function* keyProblems({ by = [], match = [{}], ban }: WrittenLimit): Generator<Problem> {
  const paths = match.flatMap(({ path = [] }) => path);
  if (ban && by.length > 0 && by.every(({ kind }) => /^(global|endpoint|path|host)$/.test(kind))) {
    yield {
      key: 'ban',
      message: 'would shut out everyone, as all callers share its key: add a key such as ip',
    };
  }
  for (const { kind, name } of by) {
    if (kind === 'endpoint' && match.some(({ path }) => path === undefined)) {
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

function* slotProblems(written: WrittenLimit, algorithm: string): Generator<Problem> {
  for (const key of ['cost', 'costs', 'tokens', 'settle', 'refundOn'] as const) {
    if (written[key] === undefined) continue;
    yield { key, message: `has no meaning for ${algorithm}, where a request takes one slot` };
  }
}
