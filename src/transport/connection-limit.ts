import type { Socket } from 'node:net';

export const DEFAULT_MAX_CONNECTIONS = 50_000;
// For Redis, the admin port, the state folder and Node itself.
const OTHER_DESCRIPTORS = 100;

/** How many callers this process has file descriptors for, with a connection upstream for each. */
export function connectionsAffordable(): number {
  // A report would look up the name of every socket's address.
  Object.assign(process.report, { excludeNetwork: true });
  const report = process.report.getReport() as { userLimits?: { open_files: { soft: unknown } } };
  const descriptors = Number(report.userLimits?.open_files.soft) || Number.POSITIVE_INFINITY;
  return Math.max(1, Math.floor((descriptors - OTHER_DESCRIPTORS) / 2));
}

/** Keeps the number of open sockets down, by closing those that have been idle for longest. */
export class ConnectionLimit {
  private readonly open = new Set<Socket>();
  /** The longest idle comes first. */
  private readonly idle = new Set<Socket>();

  constructor(
    private readonly max: number,
    private readonly onEvicted?: () => void,
  ) {}

  get isFull(): boolean {
    return this.open.size - this.idle.size >= this.max;
  }

  /** It starts as idle. When all others are busy it is one too many, and the next to be closed. */
  add(socket: Socket): void {
    for (const oldest of this.idle) {
      if (this.open.size < this.max) break;
      this.remove(oldest);
      oldest.destroy();
      this.onEvicted?.();
    }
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

  closeAll(): void {
    for (const socket of this.open) socket.destroy();
  }

  private remove(socket: Socket): void {
    this.open.delete(socket);
    this.idle.delete(socket);
  }
}
