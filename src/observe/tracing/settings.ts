// Reads OpenTelemetry's standard variables. The SDK's exporters read the collector's address, headers
// and certificates themselves, but pass over a bad value in silence, so those are checked here.

import { parseKeyPairsIntoRecord } from '@opentelemetry/core';
import { envDetector } from '@opentelemetry/resources';
import {
  AlwaysOffSampler,
  AlwaysOnSampler,
  type BatchSpanProcessorOptions,
  ParentBasedSampler,
  type Sampler,
  type SpanLimits,
  TraceIdRatioBasedSampler,
} from '@opentelemetry/sdk-trace';
import { type Environment, parseRatio } from '../../config/environment.ts';
import type { TracingChoices } from '../../core/tracing.ts';
import { readChoice, readWholeNumber } from '../../core/values.ts';
import { PROPAGATORS, type PropagatorName } from './propagation.ts';

const PROTOCOLS = ['http/protobuf', 'http/json', 'grpc'] as const;
export type Protocol = (typeof PROTOCOLS)[number];

const SAMPLERS = ['always_on', 'always_off', 'traceidratio'].flatMap((name) => [
  name,
  `parentbased_${name}`,
]);

// The longest that a timer can wait, and more than any queue needs.
const MOST = 2 ** 31 - 1;

export interface TracingSettings {
  readonly protocol: Protocol;
  readonly sampler: Sampler;
  readonly propagators: readonly PropagatorName[] | undefined;
  readonly batches: Omit<BatchSpanProcessorOptions, 'exporter'>;
  readonly spanLimits: SpanLimits;
}

/**
 * A value that cannot be used is reported to `env`, and its default stands. If that value says where
 * or how spans are sent, there are no settings, since a default would send them somewhere else.
 */
export function readTracingSettings(
  env: Environment,
  choices: TracingChoices,
): TracingSettings | undefined {
  const protocol =
    choices.protocol ??
    env.read(exporterVariable(env, 'PROTOCOL'), (text) => readChoice(text, PROTOCOLS)) ??
    'http/protobuf';
  env.read(exporterVariable(env, 'ENDPOINT'), (text) => checkEndpoint(text, protocol));
  if (env.problems.length > 0 || !exportsOtlp(env)) return undefined;
  env.flag('OTEL_SDK_DISABLED');
  checkLists(env);
  const number = (name: string, least = 1): number | undefined =>
    env.read(name, (text) => readWholeNumber(text, least, MOST));
  const limit = (name: string): number | undefined =>
    number(`OTEL_SPAN_${name}`) ?? number(`OTEL_${name}`);
  return {
    protocol,
    sampler: samplerOf(env, choices.samplingRate),
    propagators: listOf(env, 'OTEL_PROPAGATORS', PROPAGATORS),
    batches: {
      scheduledDelayMillis: number('OTEL_BSP_SCHEDULE_DELAY', 0) ?? 5000,
      exportTimeoutMillis: number('OTEL_BSP_EXPORT_TIMEOUT') ?? 30_000,
      maxQueueSize: number('OTEL_BSP_MAX_QUEUE_SIZE') ?? 2048,
      maxExportBatchSize: number('OTEL_BSP_MAX_EXPORT_BATCH_SIZE') ?? 512,
    },
    spanLimits: {
      attributeValueLengthLimit: limit('ATTRIBUTE_VALUE_LENGTH_LIMIT') ?? Number.POSITIVE_INFINITY,
      attributeCountLimit: limit('ATTRIBUTE_COUNT_LIMIT') ?? 128,
    },
  };
}

/** The form for traces comes before the general one. */
function exporterVariable(env: Environment, setting: string): string {
  const forTraces = `OTEL_EXPORTER_OTLP_TRACES_${setting}`;
  return env.text(forTraces) ? forTraces : `OTEL_EXPORTER_OTLP_${setting}`;
}

/** The message leaves the value out, as a URL may hold a password. */
function checkEndpoint(text: string, protocol: Protocol): void {
  const url = protocol === 'grpc' && !text.includes('://') ? `https://${text}` : text;
  if (!/^https?:\/\//i.test(url.trim()) || !URL.canParse(url))
    throw new Error('must be a URL such as http://collector:4318');
}

function exportsOtlp(env: Environment): boolean {
  if (env.text('OTEL_TRACES_EXPORTER') === undefined) return true;
  return listOf(env, 'OTEL_TRACES_EXPORTER', ['otlp', 'none'])?.includes('otlp') ?? false;
}

function checkLists(env: Environment): void {
  const advice = 'must be a list such as a=1,b=2, with other signs percent-encoded';
  for (const name of ['OTEL_EXPORTER_OTLP_HEADERS', 'OTEL_EXPORTER_OTLP_TRACES_HEADERS']) {
    const items = (env.text(name) ?? '').split(',').filter((item) => item.trim() !== '');
    if (!items.every(isPair)) env.report(name, advice);
  }
  // One bad item makes the SDK drop the whole list.
  const asked = Object.keys(env.pairs('OTEL_RESOURCE_ATTRIBUTES', '='));
  const { attributes = {} } = envDetector.detect();
  const isRead = asked.some((name) => name in attributes);
  if (env.text('OTEL_RESOURCE_ATTRIBUTES') && !isRead)
    env.report('OTEL_RESOURCE_ATTRIBUTES', advice);
}

function isPair(item: string): boolean {
  try {
    return Object.keys(parseKeyPairsIntoRecord(item)).length > 0;
  } catch {
    return false;
  }
}

/** The items of a list that are among `known`. Undefined if there are none. */
function listOf<Item extends string>(
  env: Environment,
  name: string,
  known: readonly Item[],
): Item[] | undefined {
  const items = (env.text(name) ?? '').split(',').filter((item) => item.trim() !== '');
  const read = items.flatMap((item) => env.read(name, () => readChoice(item, known)) ?? []);
  return read.length > 0 ? read : undefined;
}

function samplerOf(env: Environment, samplingRate: number | undefined): Sampler {
  if (samplingRate !== undefined)
    return new ParentBasedSampler({ root: new TraceIdRatioBasedSampler(samplingRate) });
  const name =
    env.read('OTEL_TRACES_SAMPLER', (text) => readChoice(text, SAMPLERS)) ??
    'parentbased_always_on';
  const root = name.endsWith('traceidratio')
    ? new TraceIdRatioBasedSampler(env.read('OTEL_TRACES_SAMPLER_ARG', parseRatio) ?? 1)
    : name.endsWith('always_on')
      ? new AlwaysOnSampler()
      : new AlwaysOffSampler();
  return name.startsWith('parentbased') ? new ParentBasedSampler({ root }) : root;
}
