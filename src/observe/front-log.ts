import type { Decision } from '../core/decision.ts';
import type { Limit } from '../core/limit.ts';
import {
  type CutCause,
  type DecisionRecord,
  type FaultCode,
  type Observer,
  type ProtocolMismatch,
  UNUSABLE_CLAIM,
  unnamedClientAdvice,
} from '../core/observer.ts';
import type { QueueView, WaitResult } from '../core/queue-events.ts';
import type { Account, Charge } from '../core/store.ts';
import { type Logger, LogThrottle } from './log.ts';

const CUTS: Record<CutCause, string> = {
  idle_at_limit: 'at maxConnections, so the longest idle connections were closed',
  busy_at_limit: 'at maxConnections, so requests of the client with the most were cut',
  over_buffered: 'at maxBuffered, so requests of the client that holds the most were cut',
  unread_response: 'cut callers who did not read their responses',
  silent_upload: 'cut uploads that had stopped',
};

const MISMATCHES: Record<ProtocolMismatch, string> = {
  unexpected_proxy_header:
    'a connection began with a PROXY header. If that is your balancer, set proxyProtocol: true, and add it to trustedProxies',
  untrusted_proxy_header:
    'a PROXY header came from an untrusted peer. If that is your balancer, add it to trustedProxies',
  missing_proxy_header:
    'one of trustedProxies sent no PROXY header, which proxyProtocol requires: make it send one, or remove that setting',
  malformed_proxy_header:
    'one of trustedProxies sent a PROXY header that is malformed or too long for proxyProtocol',
  unexpected_tls: 'a caller began TLS on a plain port: set tls, or call it with http://',
  missing_tls: 'a caller spoke in clear to a port that has tls: call it with https://',
  unnegotiated_http2:
    'a caller began HTTP/2 without asking for h2 by ALPN, which a port that has tls requires',
};

/** Logs what goes wrong in a front. Its output does not grow with the traffic. */
export class FrontLog implements Observer {
  private readonly refusals = new LogThrottle();
  private readonly faults = new LogThrottle();
  private toldOfForwardedFor = false;

  /** The policy asks for these, whatever the level of the rest. */
  private readonly decisions: Logger;

  constructor(private readonly log: Logger) {
    this.decisions = log.child({}, { level: 'info' });
  }

  decided({ outcomes }: Decision, charges: readonly Charge[]): void {
    for (let i = 0; i < outcomes.length; i++) {
      const { limit, key } = charges[i] as Charge;
      if (outcomes[i]?.allowed) continue;
      const message = limit.shadow
        ? 'a shadow limit would have refused requests'
        : 'refused requests';
      this.refusals.note(limit.name, (count, first) =>
        this.log.info({ limit: limit.name, count, key: first ? key : undefined }, message),
      );
    }
  }

  rejected(code: FaultCode, decision?: Decision, charges: readonly Charge[] = []): void {
    if (decision) this.decided(decision, charges);
    this.faults.note(code, (count) => this.log.warn({ code, count }, 'rejected requests'));
  }

  recorded(record: DecisionRecord): void {
    this.decisions.info(record, 'request');
  }

  banned({ limit: { name: limit }, key }: Account, ms: number): void {
    if (ms === 0) this.note('warn', limit, { limit }, 'there are too many bans to keep more');
    else
      this.faults.note(`ban ${limit}`, (count, first) =>
        this.log.info({ limit, count, ...(first && { key, ms }) }, 'banned keys'),
      );
  }

  ignoredForwardedFor(peer: string): void {
    if (this.toldOfForwardedFor) return;
    this.toldOfForwardedFor = true;
    this.log.warn(
      { peer },
      'ignoring X-Forwarded-For and the like from an untrusted peer. If that is your proxy or load balancer, add it to trustedProxies: until then, all of its clients count as one',
    );
  }

  unnamedClient(peer: string, header: string, isSent: boolean): void {
    this.note('warn', '', { peer, header }, unnamedClientAdvice(header, isSent));
  }

  /** A real queue's refusals are logged with those of other limits. A shadow's come after their decisions. */
  queued({ name: limit, shadow }: QueueView, result: WaitResult): void {
    if (shadow && result !== 'seated')
      this.note('info', limit, { limit }, 'a shadow queue would have turned requests away');
  }

  misconfigured(advice: string): void {
    this.note('error', '', {}, advice);
  }

  unusableClaim(claim: string): void {
    this.note('warn', claim, { claim }, UNUSABLE_CLAIM);
  }

  upstreamFailed(upstream: string, { code, message: cause }: NodeJS.ErrnoException): void {
    this.note('error', `${upstream} ${code}`, { upstream, code, cause }, 'the upstream failed');
  }

  upstreamChanged(upstream: string, error: NodeJS.ErrnoException | undefined): void {
    const fields = { upstream, code: error?.code };
    if (error) this.note('warn', upstream, fields, 'an upstream takes no connections');
    else this.note('info', upstream, fields, 'an upstream is back');
  }

  connectionCut(cause: CutCause): void {
    this.note('warn', '', {}, CUTS[cause]);
  }

  protocolMismatched(mismatch: ProtocolMismatch, peer: string): void {
    this.note('warn', '', { peer }, MISMATCHES[mismatch]);
  }

  unreadableCost({ name: limit }: Limit): void {
    this.note(
      'warn',
      limit,
      { limit },
      'a response had no cost that could be read, so the estimate stands',
    );
  }

  badToken(reason: string): void {
    this.note('warn', reason, { reason }, 'tokens failed a check, and count as none');
  }

  keysUnavailable({ message: cause }: Error): void {
    this.note('error', '', { cause }, 'tokens cannot be verified');
  }

  failed(err: unknown): void {
    this.note('error', '', { err }, 'internal error');
  }

  private note(
    level: 'info' | 'warn' | 'error',
    kind: string,
    fields: object,
    message: string,
  ): void {
    this.faults.note(message + kind, (count) => this.log[level]({ ...fields, count }, message));
  }

  close(): void {
    this.refusals.close();
    this.faults.close();
  }
}
