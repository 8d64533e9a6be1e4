import type { Config } from './config.ts';
import type { ReportProblem } from './problems.ts';

/** Where requests come from and go to, which in a middleware is the application's business. */
const SERVER_SETTINGS = [
  'listen',
  'tls',
  'proxyProtocol',
  'upstream',
  'routes',
  'forwardAuth',
  'extProc',
  'decisionApi',
  'workers',
  'maxConnections',
  'maxBuffered',
  'drainDelay',
  'drainTimeout',
];

export function withoutServerSettings(settings: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(settings).filter(([key]) => !SERVER_SETTINGS.includes(key)),
  );
}

/** Reports what a middleware could only pretend to do. */
export function checkForMiddleware(config: Config, report: ReportProblem): void {
  const mend = 'remove it, or use the gateway';
  for (const { limit, tokens, bodyFields, by, settlement } of [...config.rules, ...config.queues]) {
    const path = ['limits', limit.name];
    if (tokens) {
      report(
        [...path, limit.currency ? 'rate' : 'tokens'],
        `needs both bodies, which a middleware never reads: ${mend}`,
      );
      continue;
    }
    if (bodyFields.length > 0) {
      const where = by.some(({ kind }) => kind === 'body') ? [...path, 'by'] : path;
      report(
        where,
        'needs the body, which a middleware never reads: use the option key, or the gateway',
      );
    }
    if (settlement?.settle?.startsWith('body:')) {
      report(
        [...path, 'settle'],
        "needs the response's body, which a middleware never reads: use header:NAME",
      );
    }
  }
  const { admin, state, decisionLog, refusesUnknown, directory, tokens } = config;
  if (admin)
    report(
      ['admin'],
      `is not served by a middleware, which would miss its customers and bans: ${mend}`,
    );
  if (typeof config.database === 'object')
    report(['database'], `is not read by a middleware, which would miss its customers: ${mend}`);
  if (state !== undefined && state !== 'none')
    report(['state'], 'is not kept by a middleware, which writes no files: use store');
  if (decisionLog !== 'none')
    report(['decisionLog'], 'is not written by a middleware: remove it, and log request.rateLimit');
  if (refusesUnknown && !directory.hasKeys && !tokens) {
    report(['unknownCallers'], 'would refuse every caller in a middleware: add consumers or jwt');
  }
}
