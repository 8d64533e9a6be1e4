import type { Socket } from 'node:net';
import { performance } from 'node:perf_hooks';
import { Heap, type HeapItem } from '../core/heap.ts';
import type { Observer } from '../core/observer.ts';

// For Redis, the admin port, the state folder and Node itself.
const OTHER_DESCRIPTORS = 100;
// A connection that has been idle for less than this may be about to carry a request.
const SURELY_IDLE_MS = 1000;

/** How many sockets this process has file descriptors for. */
export function affordableSockets(): number {
  // A report would look up the name of every socket's address.
  Object.assign(process.report, { excludeNetwork: true });
  const report = process.report.getReport() as { userLimits?: { open_files: { soft: unknown } } };
  const descriptors = Number(report.userLimits?.open_files.soft) || Number.POSITIVE_INFINITY;
  return Math.max(2, descriptors - OTHER_DESCRIPTORS);
}

/** A caller's connection, as the limit counts it. */
export interface CountedConnection {
  /** Undefined once it is no longer counted. */
  client: Client | undefined;
  idleSince: number;
  /** How many further connections it counts as. */
  weight: number;
  /** Closes it at once. */
  close: () => void;
}

/** The connections of one client address. In each set, the one that has been there longest is first. */
interface Client extends HeapItem {
  readonly name: string;
  readonly idle: Set<CountedConnection>;
  readonly busy: Set<CountedConnection>;
}

const sizeOf = (client: Client | undefined): number =>
  client ? client.idle.size + client.busy.size : 0;

const firstOf = <Item>(items: Set<Item> | undefined): Item | undefined =>
  items?.values().next().value;

/**
 * Keeps the open sockets within `maxConnections` and the file descriptors. It makes room by closing
 * a connection that is surely idle, or else one of the client that has the most.
 */
export class ConnectionLimit {
  /** Each busy caller may need a second socket, to its upstream. */
  readonly maxBusy: number;
  callers = 0;
  private weight = 0;
  private readonly clients = new Map<string, Client>();
  private readonly bySize = new Heap<Client>((a, b) => sizeOf(a) > sizeOf(b));
  private readonly idleCallers = new Set<CountedConnection>();
  private readonly upstreams = new Set<Socket>();
  readonly idleUpstreams = new Set<Socket>();

  constructor(
    private readonly observer: Observer,
    private readonly maxCallers: number,
    private readonly maxSockets = Number.POSITIVE_INFINITY,
  ) {
    this.maxBusy = Math.min(maxCallers, Math.floor(maxSockets / 2));
  }

  get busy(): number {
    return this.callers - this.idleCallers.size;
  }

  countOf(client: string): number {
    return sizeOf(this.clients.get(client));
  }

  /** If no other may be closed for it, it is one too many: it will be refused, or be closed next. */
  addCaller(name: string, close: () => void): CountedConnection {
    while (this.callers + this.weight >= this.maxCallers && this.close(this.leastDeserving(name)));
    this.freeDescriptor();
    const connection = { client: this.clientNamed(name), idleSince: 0, weight: 0, close };
    this.callers++;
    this.markIdle(connection);
    this.bySize.update(connection.client);
    return connection;
  }

  addWeight(connection: CountedConnection, weight: number): void {
    if (connection.client === undefined) return;
    connection.weight += weight;
    this.weight += weight;
  }

  remove(connection: CountedConnection): void {
    if (connection.client === undefined) return;
    this.callers--;
    this.weight -= connection.weight;
    this.idleCallers.delete(connection);
    this.leaveClient(connection, connection.client);
  }

  /** Gives false if too many are busy, and its client has no better right than the others. */
  markBusy(connection: CountedConnection): boolean {
    const { client } = connection;
    if (client === undefined) return false;
    const isFull =
      this.busy >= this.maxBusy || this.busy + this.weight >= this.maxCallers + connection.weight;
    if (isFull && !this.close(firstOf(this.largerThan(sizeOf(client))?.busy))) return false;
    this.idleCallers.delete(connection);
    client.idle.delete(connection);
    client.busy.add(connection);
    return true;
  }

  markIdle(connection: CountedConnection): void {
    const { client } = connection;
    if (client === undefined || this.idleCallers.has(connection)) return;
    connection.idleSince = performance.now();
    this.idleCallers.add(connection);
    client.busy.delete(connection);
    client.idle.add(connection);
  }

  /** Counts a connection against another client, as a proxy's is while it carries a request. */
  reassign(connection: CountedConnection, name: string): void {
    if (connection.client === undefined) return;
    this.leaveClient(connection, connection.client);
    const client = this.clientNamed(name);
    connection.client = client;
    (this.idleCallers.has(connection) ? client.idle : client.busy).add(connection);
    this.bySize.update(client);
  }

  addUpstream(socket: Socket): void {
    this.freeDescriptor();
    this.upstreams.add(socket);
    this.idleUpstreams.add(socket);
    socket.on('close', () => this.removeUpstream(socket));
  }

  /** The connection to close so that this client may open another, if there is one. */
  private leastDeserving(name: string): CountedConnection | undefined {
    const own = this.clients.get(name);
    const larger = this.largerThan(sizeOf(own) + 1);
    const chosen = this.surelyIdle() ?? firstOf((larger ?? own)?.idle) ?? firstOf(larger?.busy);
    const mayTakeAny = own === undefined || this.callers + this.weight > this.maxCallers;
    return chosen ?? (mayTakeAny ? firstOf(this.idleCallers) : undefined);
  }

  private surelyIdle(): CountedConnection | undefined {
    const longest = firstOf(this.idleCallers);
    return longest && performance.now() - longest.idleSince >= SURELY_IDLE_MS ? longest : undefined;
  }

  /** The client with the most connections, if it has more than this many. */
  private largerThan(size: number): Client | undefined {
    return sizeOf(this.bySize.first) > size ? this.bySize.first : undefined;
  }

  /** Takes from the side that has more to spare, so that neither loses the sockets that it just used. */
  private freeDescriptor(): void {
    if (this.callers + this.upstreams.size < this.maxSockets) return;
    const upstream = firstOf(this.idleUpstreams);
    if (upstream && this.idleUpstreams.size >= this.idleCallers.size)
      this.removeUpstream(upstream.destroy());
    else
      this.close(
        this.surelyIdle() ?? firstOf(this.bySize.first?.idle) ?? firstOf(this.idleCallers),
      );
  }

  private close(connection: CountedConnection | undefined): boolean {
    if (connection === undefined) return false;
    const wasIdle = this.idleCallers.has(connection);
    this.observer.connectionCut?.(wasIdle ? 'idle_at_limit' : 'busy_at_limit');
    this.remove(connection);
    connection.close();
    return true;
  }

  private removeUpstream(socket: Socket): void {
    this.upstreams.delete(socket);
    this.idleUpstreams.delete(socket);
  }

  private clientNamed(name: string): Client {
    const known = this.clients.get(name);
    if (known) return known;
    const client: Client = { name, idle: new Set(), busy: new Set(), heapIndex: -1 };
    this.clients.set(name, client);
    return client;
  }

  private leaveClient(connection: CountedConnection, client: Client): void {
    connection.client = undefined;
    client.idle.delete(connection);
    client.busy.delete(connection);
    if (sizeOf(client) > 0) {
      this.bySize.update(client);
    } else {
      this.bySize.delete(client);
      this.clients.delete(client.name);
    }
  }
}
