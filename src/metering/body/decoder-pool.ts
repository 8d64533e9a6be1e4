import { RoundRobin } from '../../core/round-robin.ts';

// A Brotli decoder takes up to 20 MiB, however short its input is.
const MAX_DECODERS = 3;

/** Lets only a few compressed bodies be decoded at once, and one of each client. The rest wait. */
export class DecoderPool {
  private readonly waiting = new RoundRobin<() => void>();
  private readonly decoding = new Set<string>();

  /** Runs `decode` in its client's turn. If the signal aborts first, it rejects with the reason. */
  run(client: string, signal: AbortSignal, decode: () => Promise<void>): Promise<void> {
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        leave();
        reject(signal.reason);
      };
      const start = (): void => {
        signal.removeEventListener('abort', giveUp);
        this.decoding.add(client);
        decode()
          .then(resolve, reject)
          .finally(() => {
            this.decoding.delete(client);
            this.startNext();
          });
      };
      signal.addEventListener('abort', giveUp);
      const leave = this.waiting.add(client, start);
      this.startNext();
    });
  }

  private startNext(): void {
    if (this.decoding.size < MAX_DECODERS) this.waiting.next(this.decoding)?.();
  }
}
