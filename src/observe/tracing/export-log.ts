import { DiagLogLevel, diag } from '@opentelemetry/api';
import { ExportResultCode, setGlobalErrorHandler } from '@opentelemetry/core';
import type { SpanExporter } from '@opentelemetry/sdk-trace';
import { type Logger, LogThrottle } from '../log.ts';

/** Logs when the collector goes and when it is back, and what the SDK warns of. */
export class ExportLog {
  private readonly throttle = new LogThrottle();
  private isAway = false;
  /** The SDK's warnings at the start are each about a setting. Later ones may come with every request. */
  private hasStarted = false;

  /** The SDK has one logger and one error handler for a process, and this takes both. */
  constructor(private readonly log: Logger) {
    const warn = (cause: string): void => this.warn(cause);
    const ignore = (): void => {};
    diag.setLogger(
      { error: warn, warn, info: ignore, debug: ignore, verbose: ignore },
      { logLevel: DiagLogLevel.WARN, suppressOverrideMessage: true },
    );
    setGlobalErrorHandler((error) => this.failed(error as Error));
  }

  /** The same exporter, with its results logged. */
  watch(exporter: SpanExporter): SpanExporter {
    return {
      export: (spans, done) =>
        exporter.export(spans, (result) => {
          if (result.code === ExportResultCode.SUCCESS) this.succeeded();
          else this.failed(result.error);
          done(result);
        }),
      shutdown: () => exporter.shutdown(),
    };
  }

  started(): void {
    this.hasStarted = true;
  }

  close(): void {
    this.throttle.close();
  }

  private failed(error: NodeJS.ErrnoException | undefined): void {
    if (this.isAway) return;
    this.isAway = true;
    const fields = { code: error?.code, cause: error?.message };
    this.throttle.note('away', (count) =>
      this.log.warn({ ...fields, count }, 'the collector takes no spans, so they are dropped'),
    );
  }

  private succeeded(): void {
    if (!this.isAway) return;
    this.isAway = false;
    this.throttle.note('back', (count) => this.log.info({ count }, 'the collector is back'));
  }

  private warn(cause: string): void {
    this.throttle.note(this.hasStarted ? 'sdk' : cause, (count) =>
      this.log.warn({ cause, count }, 'OpenTelemetry has a warning'),
    );
  }
}
