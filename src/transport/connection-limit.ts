import type { Socket } from 'node:net';
import type { Observer } from '../core/observer.ts';

const DEFAULT_MAX_CONNECTIONS = 50_000;
// For Redis, the admin port, the state folder and Node itself.
const OTHER_DESCRIPTORS = 100;

/** How many sockets this process has file descriptors for. */
export function affordableSockets(): number {
  // A report would look up the name of every socket's address.
  Object.assign(process.report, { excludeNetwork: true });
  const report = process.report.getReport() as { userLimits?: { open_files: { soft: unknown } } };
  const descriptors = Number(report.userLimits?.open_files.soft) || Number.POSITIVE_INFINITY;
  return Math.max(2, descriptors - OTHER_DESCRIPTORS);
}

/** The sockets on one side of a proxy. */
class Sockets {
  readonly open = new Set<Socket>();
  /** The longest idle comes first. */
  readonly idle = new Set<Socket>();

  add(socket: Socket): void {
    this.open.add(socket);
    this.idle.add(socket);
    socket.on('close', () => this.remove(socket));
  }

  markBusy(socket: Socket): void {
    this.idle.delete(socket);
  }

  markIdle(socket: Socket): void {
    if (!socket.destroyed) this.idle.add(socket);
  }

  closeLongestIdle(): boolean {
    const [oldest] = this.idle;
    if (oldest) this.remove(oldest.destroy());
    return oldest !== undefined;
  }

  private remove(socket: Socket): void {
    this.open.delete(socket);
    this.idle.delete(socket);
  }
}

/** Keeps the open sockets within `maxConnections` and the file descriptors, by closing idle ones. */
export class ConnectionLimit {
  readonly callers = new Sockets();
  readonly upstreams = new Sockets();
  /** Each busy caller may need a second socket, to its upstream. */
  readonly maxBusy: number;

  constructor(
    private readonly observer: Observer,
    private readonly maxCallers = DEFAULT_MAX_CONNECTIONS,
    private readonly maxSockets = Number.POSITIVE_INFINITY,
  ) {
    this.maxBusy = Math.min(maxCallers, Math.floor(maxSockets / 2));
  }

  get isFull(): boolean {
    return this.callers.open.size - this.callers.idle.size >= this.maxBusy;
  }

  /** When all others are busy it is one too many, which is refused or is the next to be closed. */
  addCaller(socket: Socket): void {
    while (this.callers.open.size >= this.maxCallers && this.closeIdleCaller());
    this.makeRoom();
    this.callers.add(socket);
  }

  addUpstream(socket: Socket): void {
    this.makeRoom();
    this.upstreams.add(socket);
  }

  private makeRoom(): void {
    if (this.callers.open.size + this.upstreams.open.size < this.maxSockets) return;
    // Whichever side has more to spare, so that neither loses the sockets that it has just used.
    if (this.callers.idle.size > this.upstreams.idle.size) this.closeIdleCaller();
    else this.upstreams.closeLongestIdle();
  }

  private closeIdleCaller(): boolean {
    const closed = this.callers.closeLongestIdle();
    if (closed) this.observer.connectionCut?.('idle_at_limit');
    return closed;
  }
}
