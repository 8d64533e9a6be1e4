import type { Rule } from '../policy/rule.ts';
import { refuseBilling } from './billing-schema.ts';
import type { WrittenLimit } from './limit-schema.ts';
import type { ReportProblem } from './problems.ts';
import type { Runner } from './server-settings.ts';

type Settings = Record<string, unknown>;

/** With one of these, a server charges each request before the application sees it. */
const PROXY_SETTINGS = ['upstream', 'routes', 'forwardAuth', 'extProc'];

const SERVER_SETTINGS = [
  ...PROXY_SETTINGS,
  'listen',
  'tls',
  'proxyProtocol',
  'decisionApi',
  'workers',
  'maxConnections',
  'maxBuffered',
  'drainDelay',
  'drainTimeout',
  'admin',
  'database',
  'state',
  'webhooks',
  'decisionLog',
  'prices',
];

/** The gateway has applied these already, and it knows customers that the application does not. */
const DONE_BY_GATEWAY = ['unknownCallers', 'public', 'cors', 'quotaPath'];

/** What a middleware reads of a policy, and whether a gateway charges the same counters. */
export function forMiddleware(written: Settings): { settings: Settings; runner: Runner } {
  const isShared = Boolean(written.store) && PROXY_SETTINGS.some((key) => written[key]);
  const ignored = isShared ? [...SERVER_SETTINGS, ...DONE_BY_GATEWAY] : SERVER_SETTINGS;
  const settings = Object.fromEntries(
    Object.entries(written).filter(([key]) => !ignored.includes(key)),
  );
  // The gateway is one more hop, unless a balancer that adds nothing to X-Forwarded-For was counted.
  const { trustedProxies: hops, upstream, routes, proxyProtocol } = written;
  if (isShared && (upstream || routes) && !proxyProtocol && typeof hops === 'number' && hops > 0)
    settings.trustedProxies = hops + 1;
  return { settings, runner: isShared ? 'behind-gateway' : 'middleware' };
}

/** Gives the rules that this runner enforces, and those that it leaves to the other. */
export function divideRules(
  all: readonly Rule[],
  written: Record<string, WrittenLimit>,
  runner: Runner,
  report: ReportProblem,
): { rules: Rule[]; elsewhere: Rule[] } {
  const isAtApp = ({ limit }: Rule): boolean =>
    runner === 'middleware' || written[limit.name]?.at === 'app';
  const [atApp, atServer] = [all.filter(isAtApp), all.filter((rule) => !isAtApp(rule))];
  for (const rule of atApp) checkForMiddleware(rule, report);
  if (runner === 'server') return { rules: atServer, elsewhere: atApp };
  if (atApp.length === 0) {
    report(
      ['limits'],
      "are all charged by the gateway that shares this file's store, so a middleware would charge each request twice: mark the application's with at: app",
    );
  }
  return { rules: atApp, elsewhere: atServer };
}

/** Reports what a middleware could only pretend to do. */
function checkForMiddleware(rule: Rule, report: ReportProblem): void {
  const { limit, tokens, settlement } = rule;
  const path = ['limits', limit.name];
  if (tokens) {
    report(
      [...path, limit.currency ? 'rate' : 'tokens'],
      "needs the response's body, which a middleware never reads: leave it to the gateway",
    );
  } else if (settlement?.settle?.startsWith('body:')) {
    report(
      [...path, 'settle'],
      "needs the response's body, which a middleware never reads: use header:NAME",
    );
  }
  const noHistory = 'needs the usage history, which a middleware does not keep: use the gateway';
  refuseBilling(rule, noHistory, report);
}
