import type { Transform } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type { BodyFields } from '../../policy/body-fields.ts';
import { fieldValue } from '../../transport/http1/parser.ts';
import type { Exchange } from '../../transport/http1/server-request.ts';
import type { RequestBody } from '../../transport/request-body.ts';
import { decoderFor } from '../codings.ts';

const ASKING = Buffer.from(',"stream_options":{"include_usage":true}}');
const OPTIONS = /("stream_options"\s*:\s*)(?:null|\{[^{}]*\})/g;

/** The JSON body that has been read, decoded, and asking for the usage of its stream. Undefined if it is no object. */
export async function askingForUsage(
  exchange: Exchange,
  fields: BodyFields,
): Promise<Buffer | undefined> {
  const sent = await (exchange.body as RequestBody).read(Number.POSITIVE_INFINITY);
  const coding = fieldValue(exchange.head.fields, 'content-encoding');
  const body = coding
    ? await buffer((decoderFor(coding) as Transform).end(sent))
    : (sent as Buffer);
  if (fields.values('stream_options').every((value) => value === undefined)) {
    // Every other byte stays as it is.
    const end = body.lastIndexOf('}');
    return end === -1 || body.toString('latin1', end + 1).trim()
      ? undefined
      : Buffer.concat([body.subarray(0, end), ASKING]);
  }
  try {
    const text = new TextDecoder().decode(body);
    const call = JSON.parse(text);
    const options = { ...call.stream_options, include_usage: true };
    // Writing it all afresh would round a long integer, such as a seed.
    const edited = text.replace(OPTIONS, (_, key) => key + JSON.stringify(options));
    const asks = JSON.parse(edited).stream_options?.include_usage === true;
    return Buffer.from(asks ? edited : JSON.stringify({ ...call, stream_options: options }));
  } catch {
    return undefined;
  }
}
