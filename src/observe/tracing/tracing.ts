// This folder makes spans with OpenTelemetry's SDK, and sends them to a collector. Only
// server/tracing.ts loads it, and only when the environment asks for tracing.

import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Tracer as SdkTracer } from '@opentelemetry/api';
import {
  defaultResource,
  detectResources,
  envDetector,
  type Resource,
  resourceFromAttributes,
} from '@opentelemetry/resources';
import { BatchSpanProcessor, type SpanExporter, TracerProvider } from '@opentelemetry/sdk-trace';
import { Environment } from '../../config/environment.ts';
import type { Span, TracedHead, Tracer, TracingChoices } from '../../core/tracing.ts';
import type { Logger } from '../log.ts';
import { ExportLog } from './export-log.ts';
import { Propagation } from './propagation.ts';
import { RequestSpan } from './request-span.ts';
import { type Protocol, readTracingSettings } from './settings.ts';

/** How long a stop waits for the collector to take the last spans. */
const FLUSH_MS = 2000;

const EXPORTERS: Record<Protocol, () => Promise<{ OTLPTraceExporter: new () => SpanExporter }>> = {
  'http/protobuf': () => import('@opentelemetry/exporter-trace-otlp-proto'),
  'http/json': () => import('@opentelemetry/exporter-trace-otlp-http'),
  grpc: () => import('@opentelemetry/exporter-trace-otlp-grpc'),
};

/** Spans wait in a bounded queue and leave in batches, so no request waits for the collector. */
export class Tracing implements Tracer {
  private constructor(
    private readonly provider: TracerProvider,
    private readonly tracer: SdkTracer,
    private readonly propagation: Propagation,
    private readonly exportLog: ExportLog,
    private readonly log: Logger,
  ) {}

  /** Logs each variable that it cannot honour. It gives undefined if that leaves nowhere to send spans. */
  static async start(
    choices: TracingChoices,
    version: string,
    log: Logger,
  ): Promise<Tracing | undefined> {
    const env = new Environment(process.env);
    const settings = readTracingSettings(env, choices);
    const { problems } = env;
    if (settings === undefined) {
      log.error({ problems }, 'tracing is off, as its variables cannot be honoured');
      return undefined;
    }
    if (problems.length > 0) log.warn({ problems }, 'tracing goes on without these values');
    const { protocol, sampler, spanLimits, batches, propagators } = settings;
    const { OTLPTraceExporter } = await EXPORTERS[protocol]();
    const exportLog = new ExportLog(log);
    const exporter = exportLog.watch(new OTLPTraceExporter());
    const provider = new TracerProvider({
      resource: resourceOf(choices, version),
      sampler,
      spanLimits,
      spanProcessors: [new BatchSpanProcessor({ ...batches, exporter })],
    });
    exportLog.started();
    log.info({ protocol }, 'tracing is on');
    const propagation = new Propagation(
      propagators ?? choices.defaultPropagators ?? ['tracecontext'],
    );
    const tracer = provider.getTracer('weirgate', version);
    return new Tracing(provider, tracer, propagation, exportLog, log);
  }

  startSpan(head: TracedHead): Span {
    return new RequestSpan(this.tracer, this.propagation, head);
  }

  async close(): Promise<void> {
    const isFlushed = await Promise.race([
      this.provider.shutdown().then(
        () => true,
        () => false,
      ),
      sleep(FLUSH_MS, false, { ref: false }),
    ]);
    if (!isFlushed) this.log.warn('the collector did not take the last spans');
    this.exportLog.close();
  }
}

function resourceOf(
  { resource = {}, defaultServiceName }: TracingChoices,
  version: string,
): Resource {
  const defaults = {
    'service.name': defaultServiceName ?? 'weirgate',
    'service.version': version,
    'service.instance.id': randomUUID(),
    'process.pid': process.pid,
  };
  const chosen = Object.entries(resource).filter(([, value]) => value !== undefined);
  return defaultResource()
    .merge(resourceFromAttributes(defaults))
    .merge(detectResources({ detectors: [envDetector] }))
    .merge(resourceFromAttributes(Object.fromEntries(chosen)));
}
