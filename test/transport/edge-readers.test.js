// Seeded. FUZZ_ROUNDS makes the run longer.
import { once } from 'node:events';
import { Duplex } from 'node:stream';
import { connect } from 'node:tls';
import { describe, expect, test } from 'vitest';
import { readServerName } from '../../src/transport/edge/client-hello.ts';
import {
  MAX_PROXY_HEADER_BYTES,
  readProxyHeader,
} from '../../src/transport/edge/proxy-protocol.ts';
import { ipv4Payload, proxyBlock, proxyLine } from '../support/proxy-protocol.js';
import { seededDraws } from '../support/random.js';

const ROUNDS = Number(process.env.FUZZ_ROUNDS ?? 4000);

function mangled(bytes, random) {
  const result = [...bytes];
  for (let edits = random(3); edits > 0; edits--) {
    const added = [[], [random(256)], [bytes[random(bytes.length)]]][random(3)];
    result.splice(random(result.length), random(2), ...added);
  }
  return Buffer.from(result);
}

describe('a PROXY header', () => {
  const V4 = ipv4Payload('203.0.113.9');
  const V6 = [0x20, 1, 0xd, 0xb8, ...Array(11).fill(0), 7, ...Array(20).fill(1)];
  const MAPPED = [...Array(10).fill(0), 255, 255, 203, 0, 113, 9, ...Array(20).fill(1)];
  const SOUND = [
    ['TCP4', proxyLine('203.0.113.9'), '203.0.113.9'],
    ['TCP6', 'PROXY TCP6 2001:DB8:0::7 ::1 0 65535\r\n', '2001:db8::7'],
    ['TCP6 with a mapped address', 'PROXY TCP6 ::ffff:203.0.113.9 ::1 1 2\r\n', '203.0.113.9'],
    ['UNKNOWN', 'PROXY UNKNOWN\r\n', undefined],
    ['the longest line', `${'PROXY UNKNOWN 1.2.3.4'.padEnd(105)}\r\n`, undefined],
    ['IPv4', proxyBlock(V4), '203.0.113.9'],
    ['IPv4 with TLVs', proxyBlock([...V4, 1, 0, 2, 104, 50, 4, 0, 0]), '203.0.113.9'],
    ['IPv6', proxyBlock(V6, { family: 0x21 }), '2001:db8::7'],
    ['a mapped address', proxyBlock(MAPPED, { family: 0x21 }), '203.0.113.9'],
    ['LOCAL', proxyBlock([], { command: 0x20, family: 0 }), undefined],
    ['LOCAL with addresses', proxyBlock(V4, { command: 0x20 }), undefined],
    ['no family', proxyBlock([], { family: 0 }), undefined],
    ['UDP', proxyBlock(V4, { family: 0x12 }), undefined],
    ['a Unix socket', proxyBlock(Array(216).fill(0), { family: 0x31 }), undefined],
  ].map(([name, header, client]) => [name, Buffer.from(header), client]);

  test.each(SOUND)('is read: %s', (_, header, client) => {
    const read = readProxyHeader(Buffer.concat([header, Buffer.from('GET / HTTP/1.1\r\n')]));
    expect({ length: read.length, client: read.client?.text }).toEqual({
      length: header.length,
      client,
    });
    for (let end = 0; end < header.length; end++)
      expect(readProxyHeader(header.subarray(0, end))).toBeUndefined();
  });

  test.each([
    ['a bare line feed', proxyLine('1.2.3.4').replace('\r', '')],
    ['two spaces', proxyLine(' 1.2.3.4')],
    ['an octal address', proxyLine('010.2.3.4')],
    ['a short address', proxyLine('127.1')],
    ['an address with a port', proxyLine('1.2.3.4:5')],
    ['the other family', proxyLine('::1')],
    ['a zone', 'PROXY TCP6 fe80::1%eth0 ::1 1 2\r\n'],
    ['a port past the last', 'PROXY TCP4 1.2.3.4 1.2.3.4 65536 1\r\n'],
    ['a line that is too long', 'PROXY UNKNOWN'.padEnd(107)],
    ['version 3', proxyBlock(V4, { command: 0x31 })],
    ['an unknown command', proxyBlock(V4, { command: 0x22 })],
    ['an unknown family', proxyBlock(V4, { family: 0x41 })],
    ['an unknown transport', proxyBlock(V4, { family: 0x13 })],
    ['too few bytes for its addresses', proxyBlock(V4.slice(1))],
    ['a length past the bound', proxyBlock(Array(MAX_PROXY_HEADER_BYTES).fill(0)).subarray(0, 16)],
  ])('is malformed with %s', (_, header) => {
    expect(readProxyHeader(Buffer.from(header))).toBe('malformed');
  });

  test.each(['G', 'PRI', 'PROPFIND', '\x16', '\r\nGET'])('is absent before %j', (start) => {
    expect(readProxyHeader(Buffer.from(start))).toBe('absent');
  });

  test('is read the same wherever it is cut, and names only an address that it holds', () => {
    const random = seededDraws(1);
    let accepted = 0;
    for (let round = 0; round < ROUNDS; round++) {
      const header = mangled(SOUND[random(SOUND.length)][1], random);
      const bytes = Buffer.concat([header, Buffer.alloc(MAX_PROXY_HEADER_BYTES, random(256))]);
      const [whole, label] = [readProxyHeader(bytes), header.toString('hex')];
      expect(whole, label).toBeDefined();
      const early = readProxyHeader(bytes.subarray(0, random(header.length + 2)));
      if (early !== undefined) expect(early, label).toEqual(whole);
      if (typeof whole === 'string') continue;
      accepted++;
      expect(readProxyHeader(bytes.subarray(0, whole.length)), label).toEqual(whole);
      expect(readProxyHeader(bytes.subarray(0, whole.length - 1)), label).toBeUndefined();
      if (header.includes('PROXY TCP4'))
        expect(whole.client.text, label).toBe(`${header}`.split(' ')[2]);
      if (header[12] === 0x21 && header[13] === 0x11)
        expect(whole.client.text, label).toBe(bytes.subarray(16, 20).join('.'));
    }
    expect(accepted / ROUNDS).toBeGreaterThan(0.3);
    expect(accepted / ROUNDS).toBeLessThan(0.9);
  });
});

describe('the server name of a TLS hello', () => {
  async function helloOf(options) {
    const socket = new Duplex({ read() {}, write: (bytes) => socket.emit('sent', bytes) });
    const sent = once(socket, 'sent');
    const client = connect({ socket, ...options }).on('error', () => {});
    const [hello] = await sent;
    client.destroy();
    return hello;
  }

  const inRecordsOf = (size, hello) =>
    Buffer.concat(
      Array.from({ length: Math.ceil((hello.length - 5) / size) }, (_, i) => {
        const piece = hello.subarray(5 + i * size, 5 + (i + 1) * size);
        return Buffer.from([22, 3, 1, piece.length >> 8, piece.length & 0xff, ...piece]);
      }),
    );

  test.each(['TLSv1.2', 'TLSv1.3'])(
    'is found in %s, once the hello is whole',
    async (maxVersion) => {
      const hello = await helloOf({ servername: 'api.example.com', maxVersion });
      for (const bytes of [hello, inRecordsOf(128, hello)]) {
        expect(readServerName(bytes)).toBe('api.example.com');
        for (let end = 0; end < bytes.length; end++)
          expect(readServerName(bytes.subarray(0, end))).toBeUndefined();
      }
    },
  );

  test('is empty if there is none, or if the hello is cut too fine or is too long', async () => {
    expect(readServerName(await helloOf({}))).toBe('');
    expect(readServerName(inRecordsOf(1, await helloOf({ servername: 'a.test' })))).toBe('');
    expect(readServerName(Buffer.from([22, 3, 1, 255, 255]))).toBe('');
  });

  test('is settled within 17 KiB, whatever the bytes are', async () => {
    const [random, hello] = [seededDraws(2), await helloOf({ servername: 'a.test' })];
    for (let round = 0; round < ROUNDS; round++) {
      const bytes = Buffer.concat([mangled(hello, random), Buffer.alloc(17 * 1024, random(256))]);
      expect(readServerName(bytes)).toBeTypeOf('string');
    }
  });
});
