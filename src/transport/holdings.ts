import type { Claim } from '../core/budget.ts';
import type { FaultCode } from '../core/observer.ts';
import type { Budgets } from './budgets.ts';
import type { CountedConnection } from './connection-limit.ts';

// Holding up to this much is part of the cost of a connection, so ordinary requests need no claim.
export const FREE_BYTES = 4096;
const FEW_CONNECTIONS = 100;

/** What one connection holds of the budgets, and the client that it counts against. */
export class Holdings {
  /** Must close the connection, and free its buffers. */
  onEvicted: (cause: FaultCode) => void;
  private readonly connection: CountedConnection;
  private claim: Claim | undefined = undefined;
  private bytes = 0;
  client: string;
  private isOpen = true;
  /** Ends the work that has outlived the connection, if there is any. */
  private stopWork: (() => void) | undefined = undefined;

  constructor(
    private readonly budgets: Budgets,
    /** The client at the other end of the connection. */
    private readonly peer: string,
    onEvicted: (cause: FaultCode) => void,
  ) {
    this.client = peer;
    this.onEvicted = onEvicted;
    this.connection = budgets.connections.addCaller(peer, () => this.evict('TOO_MANY_CONNECTIONS'));
  }

  /** Whether its client has so many connections that even their small requests add up. */
  get isOneOfMany(): boolean {
    return this.budgets.connections.countOf(this.client) > FEW_CONNECTIONS;
  }

  /** Gives false if the connection may not carry a request now. */
  markBusy(): boolean {
    return this.budgets.connections.markBusy(this.connection);
  }

  /** Counts it as so many further connections, for the memory that it takes. */
  addWeight(weight: number): void {
    this.budgets.connections.addWeight(this.connection, weight);
  }

  markIdle(): void {
    if (this.stopWork) return;
    this.attributeTo(this.peer);
    this.budgets.connections.markIdle(this.connection);
  }

  attributeTo(client: string): void {
    if (client === this.client) return;
    this.client = client;
    this.budgets.connections.reassign(this.connection, client);
    this.releaseClaim();
    this.holdBytes(this.bytes);
  }

  holdBytes(bytes: number): void {
    // Work that outlives the connection still has the request's head and body.
    if (this.stopWork || !this.isOpen) return;
    this.bytes = bytes;
    if (bytes > FREE_BYTES)
      this.claim ??= this.budgets.bytes.claim(this.client, () => this.evict('TOO_MANY_WAITING'));
    this.claim?.resize(bytes > FREE_BYTES ? bytes : 0);
  }

  /** Hands everything over to work that outlives the connection, until the returned function is called. */
  keep(stopWork: () => void): () => void {
    this.stopWork = stopWork;
    return () => {
      this.stopWork = undefined;
      if (this.isOpen) this.markIdle();
      else this.close();
    };
  }

  /** The connection has closed. */
  close(): void {
    this.isOpen = false;
    if (this.stopWork) return;
    this.budgets.connections.remove(this.connection);
    this.releaseClaim();
  }

  evict(cause: FaultCode): void {
    this.releaseClaim();
    this.onEvicted(cause);
    this.stopWork?.();
  }

  private releaseClaim(): void {
    this.claim?.release();
    this.claim = undefined;
  }
}
