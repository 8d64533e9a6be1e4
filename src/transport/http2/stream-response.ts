import type { ServerHttp2Stream } from 'node:http2';
import type { HeaderList } from '../../http/fields.ts';
import { valuesOfHeader } from '../../http/headers.ts';
import { outgoingHeaders } from './fields.ts';

/** The headers and trailers of a response over HTTP/2. The headers go out with the first piece of its body. */
export class StreamResponse {
  trailers: HeaderList | undefined = undefined;

  constructor(
    private readonly status: number,
    private readonly headers: HeaderList,
    private readonly length: number | undefined,
  ) {}

  get grpcStatus(): number | undefined {
    const [code] = valuesOfHeader([...(this.trailers ?? []), ...this.headers], 'grpc-status');
    return code === undefined ? undefined : Number(code);
  }

  sendHead(stream: ServerHttp2Stream, endStream: boolean, mayHaveTrailers: boolean): void {
    const headers = outgoingHeaders(this.headers);
    headers[':status'] = this.status;
    if (this.length !== undefined) headers['content-length'] = `${this.length}`;
    const waitForTrailers = !endStream && mayHaveTrailers;
    stream.respond(headers, { endStream, waitForTrailers });
    if (waitForTrailers)
      stream.once(
        'wantTrailers',
        () => stream.closed || stream.sendTrailers(outgoingHeaders(this.trailers ?? [])),
      );
  }
}
