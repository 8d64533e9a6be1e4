// Answers a gRPC call with its own message, /count with the length of its body, and /N with N bytes. Usage: upstream.js PORT
import { createServer } from 'node:http2';
import { Readable } from 'node:stream';

const PIECE = Buffer.alloc(100_000);

function* pieces(bytes) {
  for (let sent = 0; sent < bytes; sent += PIECE.length) yield PIECE;
}

createServer()
  .on('stream', (stream, { ':path': path, 'content-type': type }) => {
    let [last, length] = [undefined, 0];
    stream
      .on('error', () => {})
      .on('data', (piece) => {
        last = piece;
        length += piece.length;
      });
    stream.on('end', () => {
      if (stream.destroyed || stream.closed) return;
      stream.respond({ 'content-type': type }, { waitForTrailers: type !== undefined });
      if (type)
        stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': 0 })).end(last);
      else if (path === '/count') stream.end(`${length}`);
      else Readable.from(pieces(Number(path.slice(1)))).pipe(stream);
    });
  })
  .listen(Number(process.argv[2]), '127.0.0.1');
