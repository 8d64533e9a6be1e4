// What a file of cases may hold. A case that could not fail is a mistake too.

import { z } from 'zod';
import type { Config } from '../../config/config.ts';
import {
  either,
  ifOtherwiseSound,
  isMapValue,
  oneOrList,
  scalar,
  section,
  text,
  wholeNumber,
} from '../../config/fields.ts';
import { parseDurationWithin } from '../../core/duration.ts';
import { toWire } from '../../core/text.ts';
import { type Address, parseAddress } from '../../http/address.ts';
import type { HeaderList } from '../../http/fields.ts';
import { valuesOfHeader } from '../../http/headers.ts';
import type { Identity } from '../../policy/directory.ts';
import { withVouched } from '../../policy/identity.ts';
import {
  DEFAULT_ADDRESS,
  describedRequest,
  isToken,
  readRequestLine,
} from '../explain/described-request.ts';
import { leftOutNote } from '../left-out.ts';
import { seconds } from '../replay/report/words.ts';
import type { Case, Step } from './case.ts';

/** It begins a year, a month and a day, so a case gives the same answers whenever it is run. */
const DEFAULT_START = Date.parse('2030-01-01T00:00:00Z');
const MAX_REPEAT = 100_000;

const duration = (most: string): z.ZodType<number> =>
  text((written) => (written === '0' ? 0 : parseDurationWithin(written, '0ms', most)));

const instant = text((written) => {
  const time = z.iso.datetime({ offset: true }).safeParse(written).success && Date.parse(written);
  if (time && time > 0 && time < Date.parse('2200-01-01T00:00:00Z')) return time;
  throw new RangeError(
    'must be a time with its zone, from 1970 to 2199, such as 2030-01-31T23:59:00Z',
  );
});

const address = text((written): Address => {
  const parsed = parseAddress(written);
  if (parsed) return parsed;
  throw new RangeError(`"${written}" is no IP address`);
});

const headerValue = text((written) => {
  if (/[\r\n]/.test(written)) throw new RangeError('must be on one line');
  return written;
});

const headersOf = <Value>(value: z.ZodType<Value>): z.ZodType<Record<string, Value>> =>
  z.record(z.string().refine(isToken), value, {
    error: ({ code }) =>
      code === 'invalid_key'
        ? 'is not a header name'
        : 'must be a map of names to values, such as { X-Tenant: acme }',
  });

const headersToSend = headersOf(oneOrList(headerValue)).transform(
  (headers): HeaderList =>
    Object.entries(headers).flatMap(([name, values]) =>
      values.flatMap((value) => [name, toWire(value)]),
    ),
);

const isJson = (value: unknown): value is object => typeof value === 'object' && value !== null;
const isFilled = (value: object): boolean => Object.keys(value).length > 0;
const EXPECTS_NOTHING = 'expects nothing: fill it in, or remove it';

const body = either(isJson, z.custom<object>(), scalar({}, String));

/** A map or a list is sent as JSON. */
function messageOf(headers: HeaderList = [], written: string | object = ''): [HeaderList, Buffer] {
  if (!isJson(written)) return [headers, Buffer.from(written)];
  const hasType = valuesOfHeader(headers, 'content-type').length > 0;
  return [
    hasType ? headers : [...headers, 'content-type', 'application/json'],
    Buffer.from(JSON.stringify(written)),
  ];
}

function callerSchema(policy: Config): z.ZodType<Identity> {
  const listed = text((consumer): Identity => {
    if (policy.directory?.consumer(consumer)) return { consumer };
    throw new RangeError(
      `the policy lists no consumer "${consumer}": describe any other, as in { consumer: ci, tenant: acme, plan: pro }`,
    );
  });
  const described = section({
    consumer: text(String).optional(),
    tenant: text(String).optional(),
    plan: text((plan) => plan.toLowerCase()).optional(),
  }).superRefine((caller, context) => {
    if (!isFilled(caller)) context.addIssue('needs a consumer, a tenant or a plan');
    const known = withVouched(policy, undefined, caller);
    for (const key of ['tenant', 'plan'] as const) {
      const message = `differs from ${known[key]}, which the policy gives this caller`;
      if (caller[key] !== undefined && caller[key] !== known[key])
        context.addIssue({ code: 'custom', path: [key], message });
    }
  }, ifOtherwiseSound);
  return either(isMapValue, described, listed);
}

function expectationSchema({ rules, queues, elsewhere }: Config): z.ZodType<Step['expect']> {
  const names = [...rules, ...queues].map(({ limit }) => limit.name);
  return section({
    admitted: wholeNumber(0).optional(),
    status: wholeNumber(200, 599).optional(),
    limit: text((name) => {
      if (names.includes(name)) return name;
      if (elsewhere.some(({ limit }) => limit.name === name))
        throw new RangeError(leftOutNote(elsewhere));
      throw new RangeError(`the policy has no limit "${name}": it has ${names.join(', ')}`);
    }).optional(),
    retryAfter: duration('10years').optional(),
    wait: duration('10years').optional(),
    headers: headersOf(headerValue.nullable()).refine(isFilled, EXPECTS_NOTHING).optional(),
    body: body.refine((value) => !isMapValue(value) || isFilled(value), EXPECTS_NOTHING).optional(),
  }).refine(isFilled, { error: EXPECTS_NOTHING, ...ifOtherwiseSound });
}

const upstreamSchema = section({
  status: wholeNumber(200, 599).optional(),
  headers: headersToSend.optional(),
  body: body.optional(),
  takes: duration('24h').optional(),
});

type WrittenStep = Omit<Step, 'atMs'> & { readonly atMs: number | undefined };

function stepSchema(policy: Config): z.ZodType<WrittenStep> {
  return section({
    request: text((line) => readRequestLine(line.split(/\s+/))),
    at: duration('10years').optional(),
    repeat: wholeNumber(1, MAX_REPEAT).optional(),
    every: duration('24h').optional(),
    address: address.optional(),
    as: callerSchema(policy).optional(),
    claims: z
      .record(z.string(), z.unknown(), 'must be a map, such as { sub: ann }')
      .refine(() => policy.tokens !== undefined, 'needs a policy with jwt')
      .optional(),
    headers: headersToSend.optional(),
    body: body.optional(),
    upstream: upstreamSchema.optional(),
    expect: expectationSchema(policy).optional(),
  })
    .superRefine(({ repeat = 1, every, expect }, context) => {
      const report = (message: string, ...path: string[]): void =>
        context.addIssue({ code: 'custom', path, message });
      if (every !== undefined && repeat === 1) report('has no effect without repeat', 'every');
      if ((expect?.admitted ?? 0) > repeat)
        report(`is more than the ${repeat} that are sent: set repeat`, 'expect', 'admitted');
    }, ifOtherwiseSound)
    .transform((written): WrittenStep => {
      const { address: peer = parseAddress(DEFAULT_ADDRESS) as Address, upstream = {} } = written;
      const [headers, bytes] = messageOf(written.headers, written.body);
      const [answerHeaders, answerBytes] = messageOf(upstream.headers, upstream.body);
      return {
        atMs: written.at,
        repeat: written.repeat ?? 1,
        everyMs: written.every ?? 0,
        request: {
          ...describedRequest(written.request, headers, peer, bytes),
          vouched: written.as,
        },
        body: bytes,
        claims: written.claims,
        upstream: {
          status: upstream.status ?? 200,
          headers: answerHeaders,
          body: answerBytes,
          takesMs: upstream.takes ?? 0,
        },
        expect: written.expect ?? {},
      };
    });
}

/** A step with no time of its own follows the last request at once. */
function inTime(steps: readonly WrittenStep[], context: z.RefinementCtx): Step[] {
  let lastMs = 0;
  return steps.map((step, i) => {
    const { atMs = lastMs, repeat, everyMs } = step;
    if (atMs < lastMs) {
      const message = `is before the request above it, at ${seconds(lastMs)}: times count from the start of the case`;
      context.addIssue({ code: 'custom', path: [i, 'at'], message });
    }
    lastMs = atMs + (repeat - 1) * everyMs;
    return { ...step, atMs };
  });
}

function listOf<Value>(noun: string, entry: z.ZodType<Value>): z.ZodType<Value[]> {
  const error = `must be a list of at least one ${noun}`;
  return z.array(entry, error).min(1, error);
}

export function casesSchema(policy: Config): z.ZodType<Case[]> {
  const caseSchema = section({
    name: text(String),
    start: instant.optional(),
    steps: listOf('step', stepSchema(policy))
      .refine((steps) => steps.some(({ expect }) => isFilled(expect)), {
        error: 'none has an expect, so the case could not fail',
        ...ifOtherwiseSound,
      })
      .transform(inTime),
  });
  return section({ start: instant.optional(), cases: listOf('case', caseSchema) }).transform(
    ({ start = DEFAULT_START, cases }) =>
      cases.map((each) => ({ ...each, start: each.start ?? start })),
  );
}
