// Finds the server name in a TLS ClientHello (RFC 8446 and RFC 6066). It only chooses a
// certificate: OpenSSL reads the same bytes afterwards, and is the judge of them.

const HANDSHAKE_RECORD = 22;
const RECORD_HEAD_BYTES = 5;
const MESSAGE_HEAD_BYTES = 4;
const VERSION_AND_RANDOM_BYTES = 34;
const SERVER_NAME_EXTENSION = 0;
// A real hello takes one record and about 2 KiB.
const MAX_RECORDS = 16;
const MAX_HELLO_BYTES = 16 * 1024;

export const beginsAsTls = (bytes: Buffer): boolean => bytes[0] === HANDSHAKE_RECORD;

/** Gives '' if the bytes name no server, and undefined if more are needed. */
export function readServerName(bytes: Buffer): string | undefined {
  let message = Buffer.alloc(0);
  for (let at = 0, records = 0; records < MAX_RECORDS; records++) {
    if (at < bytes.length && bytes[at] !== HANDSHAKE_RECORD) return '';
    const start = at + RECORD_HEAD_BYTES;
    if (bytes.length < start) return undefined;
    at = start + bytes.readUInt16BE(start - 2);
    if (at > MAX_HELLO_BYTES) return '';
    if (bytes.length < at) return undefined;
    message = Buffer.concat([message, bytes.subarray(start, at)]);
    if (message.length < MESSAGE_HEAD_BYTES) continue;
    const end = MESSAGE_HEAD_BYTES + message.readUIntBE(1, 3);
    if (message.length >= end) return serverNameIn(message.subarray(MESSAGE_HEAD_BYTES, end));
  }
  return '';
}

function serverNameIn(hello: Buffer): string {
  /** The end of a field that begins with its own length. */
  const endOf = (at: number, lengthBytes: number): number =>
    at + lengthBytes + (at + lengthBytes <= hello.length ? hello.readUIntBE(at, lengthBytes) : 0);
  const cipherSuites = endOf(VERSION_AND_RANDOM_BYTES, 1);
  const compressionMethods = endOf(cipherSuites, 2);
  const extensions = endOf(compressionMethods, 1);
  for (let at = extensions + 2; at + 4 <= hello.length; at = endOf(at + 2, 2)) {
    if (hello.readUInt16BE(at) !== SERVER_NAME_EXTENSION) continue;
    // After the extension's type and length come the length of a list, and the type of its one name.
    const name = at + 7;
    return hello.toString('latin1', name + 2, endOf(name, 2));
  }
  return '';
}
