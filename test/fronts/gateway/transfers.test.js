// Buffers are shared among sockets and freed once they are sent, so no byte may be lost or mixed up.
import { hash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { startGateway } from '../../support/gateway.js';
import { open, startUpstream } from '../../support/http.js';

const SIZES = [1, 5000, 16_384, 65_536, 131_072, 200_001, 3e6, 8e6];
const limits = { client: { rate: '1000/s' } };

async function echoed(url, method, body, headers) {
  const [response] = await once(open(url, '/', { method, headers }).end(body), 'response');
  await sleep(20);
  return hash('sha256', await buffer(response));
}

test.each(['content-length', 'transfer-encoding'])(
  'transfers at once, framed by %s, arrive as they were sent',
  async (framing) => {
    const headersFor = ({ length }) => ({
      [framing]: framing === 'content-length' ? length : 'chunked',
    });
    const upstream = await startUpstream(async (request, response) => {
      await sleep(20);
      const body = await buffer(request);
      response.writeHead(200, headersFor(body)).end(body);
    });
    const { url } = await startGateway({ upstream: upstream.url, limits });
    const bodies = SIZES.map((size) => randomBytes(size));
    const echoes = bodies.map((body) => echoed(url, 'POST', body, headersFor(body)));
    expect(await Promise.all(echoes)).toEqual(bodies.map((body) => hash('sha256', body)));
  },
);

test('a body that has been sent is whole when it is sent again', async () => {
  let tries = 0;
  const upstream = await startUpstream(async (request, response) => {
    const body = await buffer(request);
    if (++tries === 2) request.socket.destroy();
    else response.end(body);
  });
  const { url } = await startGateway({ upstream: upstream.url, limits });
  await echoed(url, 'GET');
  const body = randomBytes(40_000);
  const request = open(url, '/', { method: 'PUT', headers: { 'content-length': body.length } });
  request.flushHeaders();
  await sleep(20);
  const [response] = await once(request.end(body), 'response');
  expect((await buffer(response)).equals(body)).toBe(true);
  expect(tries).toBe(3);
});
