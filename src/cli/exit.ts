const GRACE_MS = 100;

/**
 * Ends a process that has stopped serving, if it does not end by itself. OpenTelemetry's exporters
 * cannot be told to give up, and their retries would keep it alive while the collector is away.
 */
export function exitDespiteExporters(): void {
  setTimeout(() => process.exit(), GRACE_MS).unref();
}
