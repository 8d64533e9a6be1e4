export const proxyLine = (client) => `PROXY TCP4 ${client} 192.0.2.1 50000 443\r\n`;

/** A header of version 2. The defaults are the command PROXY, and TCP over IPv4. */
export function proxyBlock(payload, { command = 0x21, family = 0x11 } = {}) {
  const fixed = [command, family, payload.length >> 8, payload.length & 0xff];
  return Buffer.concat([Buffer.from('\r\n\r\n\0\r\nQUIT\n'), Buffer.from([...fixed, ...payload])]);
}

export const ipv4Payload = (client) => [
  ...client.split('.').map(Number),
  192,
  0,
  2,
  1,
  195,
  80,
  1,
  187,
];
