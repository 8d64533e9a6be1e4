// Sends stored events to webhooks, as https://www.standardwebhooks.com describes. Any node may send any event:
// it claims a delivery in the database, and another takes that over if it dies.

import { createHmac } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { type Delivery, type EventStore, nameOfWebhook, payloadOf, type Webhook } from './event.ts';

const TIMEOUT_MS = 15_000;
const CLAIM_MS = TIMEOUT_MS + 5000;
/** For each webhook, so one that hangs delays no other. */
const MAX_IN_FLIGHT = 16;
/** The wait after a failure is this share of the event's age, within these bounds. */
const [WAIT_PER_AGE, LEAST_WAIT_MS, LONGEST_WAIT_MS] = [0.25, 1000, 3_600_000];

export class WebhookSender {
  webhooks: readonly Webhook[] = [];
  /** How many tries are running, by URL. */
  private readonly busy = new Map<string, number>();
  private readonly claiming = new Set<string>();
  private readonly work = new Set<Promise<void>>();
  private readonly stop = new AbortController();

  /** `onTried` gets no error if the event was taken. */
  constructor(
    private readonly events: EventStore,
    private readonly now: () => number,
    private readonly onTried: (delivery: Delivery, error: string | undefined) => void,
  ) {
    setMaxListeners(0, this.stop.signal);
  }

  /** Starts the deliveries that are due. */
  sendDue(): void {
    for (const webhook of this.webhooks) this.track(this.claimFor(webhook));
  }

  /** Gives up the running tries, which any node may then make again. */
  async close(): Promise<void> {
    this.stop.abort();
    while (this.work.size > 0) await Promise.all(this.work);
  }

  /** The database's outages are logged where they are found, and a claim lapses by itself. */
  private track(task: Promise<void>): void {
    const tracked = task.catch(() => {}).finally(() => this.work.delete(tracked));
    this.work.add(tracked);
  }

  private async claimFor(webhook: Webhook): Promise<void> {
    const { url } = webhook;
    const room = MAX_IN_FLIGHT - (this.busy.get(url) ?? 0);
    if (room === 0 || this.claiming.has(url) || this.stop.signal.aborted) return;
    const now = Math.floor(this.now());
    this.claiming.add(url);
    const claimed = await this.events
      .claim(nameOfWebhook(webhook), now, now + CLAIM_MS, room)
      .finally(() => this.claiming.delete(url));
    this.count(url, claimed.length);
    for (const delivery of claimed) this.track(this.deliver(webhook, delivery));
  }

  private async deliver(webhook: Webhook, delivery: Delivery): Promise<void> {
    try {
      const error = await this.post(webhook, delivery);
      const isCutShort = error !== undefined && this.stop.signal.aborted;
      if (!isCutShort) this.onTried(delivery, error);
      const again = isCutShort
        ? { ...delivery, dueAt: 0 }
        : error && this.postponed(delivery, error);
      await this.events.replace([delivery], again ? [again] : []);
    } finally {
      this.count(webhook.url, -1);
    }
    if (this.webhooks.includes(webhook)) await this.claimFor(webhook);
  }

  private postponed(delivery: Delivery, error: string): Delivery {
    const now = this.now();
    const waitMs = Math.min(
      Math.max((now - delivery.event.at) * WAIT_PER_AGE, LEAST_WAIT_MS),
      LONGEST_WAIT_MS,
    );
    return { ...delivery, dueAt: Math.floor(now + waitMs), attempts: delivery.attempts + 1, error };
  }

  /** Gives the cause if it was not taken. */
  private async post({ url, secrets }: Webhook, { event }: Delivery): Promise<string | undefined> {
    const [body, timestamp] = [
      JSON.stringify(payloadOf(event)),
      `${Math.floor(this.now() / 1000)}`,
    ];
    const sign = (secret: Buffer): string =>
      `v1,${createHmac('sha256', secret).update(`${event.id}.${timestamp}.${body}`).digest('base64')}`;
    const headers = {
      'content-type': 'application/json',
      'user-agent': 'weirgate',
      'webhook-id': event.id,
      'webhook-timestamp': timestamp,
      'webhook-signature': secrets.map(sign).join(' '),
    };
    const attempt = new AbortController();
    const giveUp = (): void => attempt.abort(new Error(`no answer within ${TIMEOUT_MS / 1000} s`));
    const timer = setTimeout(giveUp, TIMEOUT_MS);
    this.stop.signal.addEventListener('abort', giveUp);
    try {
      this.stop.signal.throwIfAborted();
      const response = await fetch(url, {
        method: 'POST',
        headers,
        body,
        redirect: 'manual',
        signal: attempt.signal,
      });
      await response.body?.cancel();
      return response.ok ? undefined : `it answered ${response.status}`;
    } catch (error) {
      const { message, code } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
      return (message || `${code}`).slice(0, 200);
    } finally {
      clearTimeout(timer);
      this.stop.signal.removeEventListener('abort', giveUp);
    }
  }

  private count(url: string, change: number): void {
    this.busy.set(url, (this.busy.get(url) ?? 0) + change);
  }
}
