const clients = new WeakSet<typeof fetch>();

/**
 * Sends with the global fetch of the moment, which a test may have replaced. Where that leads back
 * to a client, it keeps to the one that was there first.
 */
export class GlobalFetch {
  /** Set while a call is being handed on, so that one which comes back can be known. */
  isSending = false;
  private readonly first = globalThis.fetch;
  private isPinned = false;

  constructor(client: typeof fetch) {
    clients.add(client);
    // By then `globalThis.fetch = createFetch()` is done, and later wrappers have yet to hide it.
    Promise.resolve().then(() => this.pinIfReplaced());
  }

  readonly send: typeof fetch = (input, init) => {
    this.pinIfReplaced();
    const { isSending } = this;
    const send = this.isPinned || isSending ? this.first : globalThis.fetch;
    this.isSending = !this.isPinned;
    try {
      return send(input, init);
    } finally {
      this.isSending = isSending;
    }
  };

  private pinIfReplaced(): void {
    this.isPinned ||= clients.has(globalThis.fetch);
  }
}
