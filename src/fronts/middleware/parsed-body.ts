// Gives a policy the fields of a body that the application's framework has parsed.

import type { FaultCode } from '../../core/observer.ts';
import type { BodyReading } from '../../gate/responder.ts';
import { BatchEntries } from '../../metering/body/batch-entries.ts';
import {
  type BodyFields,
  type BodyNeeds,
  FieldCollector,
  NO_BODY,
} from '../../policy/body-fields.ts';
import type { Evaluation } from '../../policy/evaluation.ts';
import { TOO_LARGE, UNPARSED } from './body-sources.ts';
import { hasOwnText } from './key-values.ts';
import type { AppRequest } from './questions.ts';
import { warnOnce } from './warn-once.ts';

const warnOfUnparsedBody = /* @__PURE__ */ warnOnce(
  "weirgate: a limit reads a body that nothing has parsed, so the request gets a 400. Put the limiter after the body's parser, which in Fastify is the preHandler hook",
);

export function bodyReadingOf(evaluation: Evaluation): BodyReading {
  return {
    async run(listener) {
      await listener(await fieldsFor(evaluation), true);
    },
    interrupt() {},
    close() {},
  };
}

async function fieldsFor({
  request,
  policy,
  bodyNeeds,
}: Evaluation): Promise<BodyFields | FaultCode> {
  const { fields, readsOnlyMethod } = bodyNeeds as BodyNeeds;
  // An application that heeds a form's `_method` has changed the request's method itself.
  if (readsOnlyMethod) return NO_BODY;
  const body = await (request.sent as AppRequest<unknown>).body.read(policy.maxBody);
  if (body === TOO_LARGE) return 'BODY_TOO_LARGE';
  if (body === UNPARSED) {
    warnOfUnparsedBody();
    return 'BAD_BODY';
  }
  if (typeof body !== 'string' && !(body instanceof Uint8Array)) return fieldsIn(body, fields);
  const [type = ''] = request.headers('content-type');
  return fieldsInRaw(body, type, fields).catch(() => 'BAD_BODY');
}

/** A handler may read it as JSON whatever its type says, so that is tried first. */
async function fieldsInRaw(
  raw: string | Uint8Array,
  type: string,
  names: readonly string[],
): Promise<BodyFields> {
  const text = typeof raw === 'string' ? raw : new TextDecoder().decode(raw);
  const collector = new FieldCollector(names);
  const isForm = /x-www-form-urlencoded|multipart\/form-data/i.test(type);
  if (isForm) {
    const message = new Response(raw as string, { headers: { 'content-type': type } });
    for (const [name, value] of await message.formData())
      if (typeof value === 'string') collector.add(name, value);
  }
  try {
    return fieldsIn(JSON.parse(text), names, collector);
  } catch (error) {
    if (!isForm && text !== '' && /json/i.test(type)) throw error;
    return collector;
  }
}

function fieldsIn(
  body: unknown,
  names: readonly string[],
  whole = new FieldCollector(names),
): BodyFields {
  const batch = new BatchEntries();
  for (const entry of Array.isArray(body) ? body : [body]) {
    for (const [name, value] of wantedValuesIn(entry, whole)) {
      whole.add(name, value);
      batch.add(name, value);
    }
    if (typeof entry === 'object' && entry !== null) batch.endEntry();
  }
  whole.batch = batch.list(whole);
  return whole;
}

/** By dotted name. It keeps its own stack, as a caller chooses how deep its lists are nested. */
function* wantedValuesIn(entry: unknown, collector: FieldCollector): Generator<[string, string]> {
  const { wanted } = collector;
  const pending: [name: string, value: unknown, depth: number][] = [['', entry, 0]];
  for (const [name, value, depth] of pending) {
    if (value === null || value === undefined || ArrayBuffer.isView(value)) continue;
    if (Array.isArray(value)) {
      for (const each of value) pending.push([name, each, depth]);
    } else if (typeof value !== 'object' || hasOwnText(value)) {
      if (collector.wants(name)) yield [name, String(value)];
    } else if (depth < wanted.depth) {
      for (const [key, inner] of Object.entries(value)) {
        const path = depth === 0 ? key : `${name}.${key}`;
        if (!wanted.rulesOut(path)) pending.push([path, inner, depth + 1]);
      }
    }
  }
}
