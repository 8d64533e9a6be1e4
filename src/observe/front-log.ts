import type { Decision } from '../core/decision.ts';
import type { Limit } from '../core/limit.ts';
import type { FaultCode, Observer } from '../core/observer.ts';
import type { Charge } from '../core/store.ts';
import { type Logger, LogThrottle } from './log.ts';

/** Logs what goes wrong in a front. Its output does not grow with the traffic. */
export class FrontLog implements Observer {
  private readonly refusals = new LogThrottle();
  private readonly faults = new LogThrottle();
  private toldOfForwardedFor = false;

  constructor(private readonly log: Logger) {}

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

  rejected(code: FaultCode): void {
    this.faults.note(code, (count) => this.log.warn({ code, count }, 'rejected requests'));
  }

  ignoredForwardedFor(peer: string): void {
    if (this.toldOfForwardedFor) return;
    this.toldOfForwardedFor = true;
    this.log.warn(
      { peer },
      'ignoring X-Forwarded-For and the like from an untrusted peer. If that is your proxy or load balancer, add it to trustedProxies: until then, all of its clients count as one',
    );
  }

  upstreamFailed(origin: string, { code, message }: NodeJS.ErrnoException): void {
    this.faults.note(`${origin} ${code}`, (count) =>
      this.log.error({ upstream: origin, code, cause: message, count }, 'the upstream failed'),
    );
  }

  unreadableCost({ name }: Limit): void {
    this.faults.note(`cost ${name}`, (count) =>
      this.log.warn(
        { limit: name, count },
        'the settled cost is no number, so the estimate stands',
      ),
    );
  }

  badToken(reason: string): void {
    this.faults.note(`token ${reason}`, (count) =>
      this.log.warn({ reason, count }, 'tokens failed a check, and count as none'),
    );
  }

  keysUnavailable({ message }: Error): void {
    this.faults.note('keys', (count) =>
      this.log.error({ cause: message, count }, 'tokens cannot be verified'),
    );
  }

  failed(err: unknown): void {
    this.faults.note('failed', (count) => this.log.error({ err, count }, 'internal error'));
  }

  close(): void {
    this.refusals.close();
    this.faults.close();
  }
}
