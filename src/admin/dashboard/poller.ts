const INTERVAL_MS = 1000;

export interface Poll<Answer> {
  ask(): Promise<Answer>;
  onAnswer(answer: Answer): void;
  onFailure(error: unknown): void;
}

/** Asks again a second after each answer, so that calls to a slow node never pile up. */
export class Poller<Answer> {
  readonly #poll: Poll<Answer>;
  #round = 0;
  #timer: number | undefined;

  constructor(poll: Poll<Answer>) {
    this.#poll = poll;
  }

  /** Asks at once, and drops any answer that is still on its way. */
  start(): void {
    this.stop();
    void this.#ask(this.#round);
  }

  stop(): void {
    this.#round++;
    clearTimeout(this.#timer);
  }

  async #ask(round: number): Promise<void> {
    const [result] = await Promise.allSettled([this.#poll.ask()]);
    if (round !== this.#round) return;
    this.#timer = setTimeout(() => this.#ask(round), INTERVAL_MS);
    if (result.status === 'fulfilled') this.#poll.onAnswer(result.value);
    else this.#poll.onFailure(result.reason);
  }
}
