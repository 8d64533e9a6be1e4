import { connect } from 'node:http2';
import type { ConnectionOptions } from 'node:tls';
import { percentDecode } from '../../core/text.ts';
import { MessageSplitter } from './message-splitter.ts';
import { framed } from './messages.ts';

// Go's servers hang up on a client that pings more often than every five minutes, so TCP keeps watch.
const KEEP_ALIVE_MS = 15_000;
const CONNECT_TIMEOUT_MS = 10_000;

export interface GrpcTarget {
  /** As in `host:port`. */
  readonly authority: string;
  readonly tls: ConnectionOptions | undefined;
  readonly metadata: Readonly<Record<string, string>>;
  readonly maxMessageBytes: number;
}

/**
 * Makes one streaming call on a connection of its own. It sends `first`, and then what `answer` gives
 * for each message that comes. It never resolves: it rejects when the call ends or the signal aborts.
 */
export async function streamingCall(
  { authority, tls, metadata, maxMessageBytes }: GrpcTarget,
  path: string,
  first: Uint8Array,
  answer: (message: Buffer) => Promise<Uint8Array | undefined>,
  signal: AbortSignal,
): Promise<never> {
  const session = connect(`${tls ? 'https' : 'http'}://${authority}`, { ...tls });
  let cause: Error | undefined;
  const giveUp = setTimeout(
    () => session.destroy(new Error('it did not answer')),
    CONNECT_TIMEOUT_MS,
  );
  const hangUp = (): void => session.destroy(signal.reason);
  signal.addEventListener('abort', hangUp);
  session.on('error', (error) => {
    cause = error;
  });
  session.once('connect', (_, socket) => socket.setKeepAlive(true, KEEP_ALIVE_MS));
  session.once('remoteSettings', () => clearTimeout(giveUp));
  try {
    const headers = {
      ...metadata,
      ':method': 'POST',
      ':path': path,
      'content-type': 'application/grpc',
      te: 'trailers',
    };
    const call = session.request(headers).on('error', () => {});
    const noteStatus = ({
      'grpc-status': status,
      'grpc-message': message = '',
    }: Record<string, unknown>): void => {
      if (status)
        cause = new Error(
          `it ended the stream with status ${status} ${percentDecode(`${message}`)}`,
        );
    };
    call.on('response', noteStatus).on('trailers', noteStatus).write(framed(first));
    const messages: Buffer[] = [];
    const checkSize = (bytes: number): true => {
      if (bytes <= maxMessageBytes) return true;
      throw new Error(`it sent a message of over ${maxMessageBytes} bytes`);
    };
    const splitter = new MessageSplitter({
      makeRoom: checkSize,
      onMessage: (message) => checkSize(message.length) && messages.push(message),
    });
    for await (const chunk of call) {
      splitter.push(chunk);
      for (const message of messages.splice(0)) {
        const reply = await answer(message);
        if (reply) call.write(framed(reply));
      }
    }
    throw new Error('it closed the stream');
  } catch (error) {
    throw cause ?? error;
  } finally {
    clearTimeout(giveUp);
    signal.removeEventListener('abort', hangUp);
    session.destroy();
  }
}
