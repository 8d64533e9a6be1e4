import type { Duplex } from 'node:stream';
import type { Claim } from '../../../core/budget.ts';
import type { Budgets } from '../../budgets.ts';
import { type FrameListener, FrameReader } from './frame-reader.ts';
import { FrameWriter } from './frame-writer.ts';

const PAUSE_AT_UNREAD_BYTES = 2 ** 20;
const LINGER_MS = 1000;

export type Capacity = Pick<Budgets, 'bytes' | 'time'>;

export interface WireListener extends FrameListener {
  /** What it holds in memory for this connection. */
  readonly heldBytes: number;
  /** Reading a frame has thrown. */
  onError(error: Error): void;
  /** Memory has run out, and the socket is being closed to make room. */
  onEvicted(): void;
  onClose(): void;
}

/**
 * Carries one connection's frames over its socket. It reads them when their peer has its turn, and
 * counts all that the connection holds against the server's memory.
 */
export class Wire {
  readonly writer: FrameWriter;
  private readonly reader: FrameReader;
  private readonly claim: Claim;
  private awaitsTurn = false;
  private isClosing = false;
  private readonly takeTurn = (): void => {
    this.awaitsTurn = false;
    this.readFrames(true);
  };

  constructor(
    private readonly socket: Duplex,
    private readonly client: string,
    private readonly capacity: Capacity,
    private readonly listener: WireListener,
  ) {
    this.reader = new FrameReader(listener);
    this.writer = new FrameWriter(socket, () => this.countMemory());
    this.claim = capacity.bytes.claim(client, () => {
      socket.destroy();
      listener.onEvicted();
    });
    socket
      .on('data', (chunk: Buffer) => this.receive(chunk))
      .on('drain', () => this.adjustReading())
      .on('error', () => socket.destroy())
      .on('close', () => {
        listener.onClose();
        this.countMemory();
      });
  }

  /** This may evict any connection, so it is never called half way through a frame. */
  countMemory(): void {
    const { socket, reader, writer } = this;
    const buffered = socket.destroyed
      ? 0
      : reader.heldBytes + writer.heldBytes + socket.readableLength + socket.writableLength;
    this.claim.resize(buffered + this.listener.heldBytes);
  }

  /** Sends what has been written, and reads no further frame. */
  close(): void {
    this.isClosing = true;
    this.writer.flush();
    if (this.socket.destroyed) return;
    // Closing on unread bytes would send a reset, which may cost the peer our last frames.
    this.socket.resume().end();
    const linger = setTimeout(() => this.socket.destroy(), LINGER_MS).unref();
    this.socket.once('close', () => clearTimeout(linger));
  }

  private receive(chunk: Buffer): void {
    if (this.isClosing) return;
    this.reader.add(chunk);
    this.readFrames(false);
  }

  /** On its own turn it reads at least one frame. It reads more only while the time slice lasts. */
  private readFrames(isOwnTurn: boolean): void {
    const { reader } = this;
    const { time } = this.capacity;
    try {
      for (let mayRead = isOwnTurn; !this.isClosing && reader.hasFrame(); mayRead = false) {
        if (!mayRead && !time.hasTime()) {
          this.awaitsTurn = true;
          time.later(this.client, this.takeTurn);
          break;
        }
        reader.readFrame();
      }
    } catch (error) {
      this.listener.onError(error as Error);
    }
    this.adjustReading();
  }

  private adjustReading(): void {
    const { socket } = this;
    const isBehind = this.awaitsTurn || socket.writableLength > PAUSE_AT_UNREAD_BYTES;
    if (isBehind && !this.isClosing) socket.pause();
    else if (socket.isPaused()) socket.resume();
    this.countMemory();
  }
}
