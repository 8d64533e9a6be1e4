// Divides `trustedProxies` between the PROXY header and X-Forwarded-For.

import type { Trust } from '../http/address.ts';
import type { ReportProblem } from './problems.ts';

interface Written {
  readonly proxyProtocol?: boolean | undefined;
  readonly trustedProxies?: Trust | undefined;
}

interface DividedTrust {
  /** The peers that must send a PROXY header. The client that it names then counts as the peer. */
  readonly balancers: Trust | undefined;
  /** The peers whose HTTP headers are believed. */
  readonly trustedProxies: Trust;
}

/**
 * A TCP balancer passes on a caller's own X-Forwarded-For, so trust in the balancer must not extend
 * to that header. It is believed only if the PROXY header names another trusted proxy.
 */
export function trustOf(
  { proxyProtocol, trustedProxies = 0 }: Written,
  report: ReportProblem,
): DividedTrust {
  if (!proxyProtocol) return { balancers: undefined, trustedProxies };
  const isCounted = typeof trustedProxies === 'number';
  if ((isCounted ? trustedProxies : trustedProxies.length) === 0) {
    report(
      ['proxyProtocol'],
      "is believed only from trustedProxies: add your balancer's addresses",
    );
  } else if (!isCounted && trustedProxies.some(([, prefixLength]) => prefixLength === 0)) {
    report(
      ['trustedProxies'],
      "has every address, so any caller's X-Forwarded-For would override the PROXY header: write 1 to trust the balancer alone",
    );
  }
  // The balancer is the first of the hops.
  const beyond = isCounted ? Math.max(0, trustedProxies - 1) : trustedProxies;
  return { balancers: trustedProxies, trustedProxies: beyond };
}
