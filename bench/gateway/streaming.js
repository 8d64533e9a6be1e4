import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { startWeirgate } from './servers.js';

const MIB = Buffer.alloc(2 ** 20);

const memoryOf = (pid, field) =>
  new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))[1] / 1024;

function source(mebibytes) {
  return Readable.from(Array.from({ length: mebibytes }, () => MIB));
}

async function count(stream) {
  let bytes = 0;
  for await (const chunk of stream) bytes += chunk.length;
  return bytes / MIB.length;
}

/** Gives the gateway's peak resident memory, in MiB, after an upload and a download of each size. */
export async function peakMemoryAfter(sizes) {
  const upstream = createServer(async (message, response) => {
    if (message.method === 'PUT') response.end(`${await count(message)}`);
    else source(Number(message.url.slice(1))).pipe(response);
  });
  await once(upstream.listen(0, '127.0.0.1'), 'listening');
  const { port, pid, stop } = await startWeirgate(upstream.address().port, '--rate', '100/s');
  const peaks = [];
  for (const size of sizes) {
    const options = { host: '127.0.0.1', port, path: `/${size}`, agent: false };
    const [uploaded] = await once(
      source(size).pipe(request({ ...options, method: 'PUT' })),
      'response',
    );
    assert.equal(await text(uploaded), `${size}`);
    const [download] = await once(request(options).end(), 'response');
    assert.equal(await count(download), size);
    peaks.push(memoryOf(pid, 'VmHWM'));
  }
  await stop();
  upstream.close();
  return peaks;
}

/** Gives the gateway's resident memory, in MiB, before and with connections that each made one request. */
export async function memoryOfIdle(upstreamPort, count) {
  const { port, pid, stop } = await startWeirgate(upstreamPort, '--rate', '1000000/s');
  const before = memoryOf(pid, 'VmRSS');
  const sockets = [];
  while (sockets.length < count) {
    const socket = connect(port, '127.0.0.1');
    socket.write('GET / HTTP/1.1\r\nhost: a\r\n\r\n');
    await once(socket, 'data');
    sockets.push(socket);
  }
  const after = memoryOf(pid, 'VmRSS');
  assert.ok(
    sockets.every(({ writable }) => writable),
    'raise the limit on open files',
  );
  for (const socket of sockets) socket.destroy();
  await stop();
  return [before, after];
}
