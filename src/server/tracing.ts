import type { TracingChoices } from '../core/tracing.ts';
import type { Logger } from '../observe/log.ts';
import type { Tracing } from '../observe/tracing/tracing.ts';
import { version } from './version.ts';

const ENABLING_VARIABLES = [
  'OTEL_EXPORTER_OTLP_ENDPOINT',
  'OTEL_EXPORTER_OTLP_TRACES_ENDPOINT',
  'OTEL_TRACES_EXPORTER',
];

const holds = (name: string, value: string): boolean =>
  process.env[name]?.trim().toLowerCase() === value;

/** What OpenTelemetry's variables ask of a command that has none of its own. Undefined for no tracing. */
export function standardTracing(): TracingChoices | undefined {
  return ENABLING_VARIABLES.some((name) => process.env[name]) ? {} : undefined;
}

/** Loads the SDK only if tracing is asked for. A node serves on without it, whatever goes wrong. */
export async function openTracing(
  choices: TracingChoices | undefined,
  log: Logger,
): Promise<Tracing | undefined> {
  if (!choices || holds('OTEL_SDK_DISABLED', 'true') || holds('OTEL_TRACES_EXPORTER', 'none'))
    return undefined;
  try {
    const { Tracing } = await import('../observe/tracing/tracing.ts');
    return await Tracing.start(choices, version, log);
  } catch (error) {
    const { code, message: cause } = error as NodeJS.ErrnoException;
    const advice = code?.endsWith('MODULE_NOT_FOUND')
      ? 'install Weirgate with its optional dependencies'
      : undefined;
    log.error({ cause, advice }, 'tracing is off, as it could not start');
    return undefined;
  }
}
