import { type Observer, UNUSABLE_CLAIM, unnamedClientAdvice } from '../../core/observer.ts';

/** Tells the console of each kind of mistake once. */
export function warnings(): Observer {
  const warned = new Set<string>();
  const warn = (kind: string, message: string): void => {
    if (!warned.has(kind)) console.warn(`weirgate: ${message}`);
    warned.add(kind);
  };
  return {
    unreadableCost: ({ name }) =>
      warn('cost', `the settled cost for "${name}" is no number, so the estimate stands`),
    keysUnavailable: ({ message }) => warn('keys', `tokens cannot be verified: ${message}`),
    unusableClaim: (claim) => warn('claim', `${UNUSABLE_CLAIM}: ${claim}`),
    unnamedClient: (_, header, isSent) => warn(header, unnamedClientAdvice(header, isSent)),
    ignoredForwardedFor: (peer) =>
      warn(
        'proxy',
        `ignoring X-Forwarded-For from ${peer}. If that is your proxy, add it to trustedProxies`,
      ),
  };
}
