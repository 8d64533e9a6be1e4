import hpack from 'hpack.js';
import { ConnectionError, demand, ErrorCode } from './frames.ts';

export const MAX_HEADER_LIST_BYTES = 65_536;
const TABLE_BYTES = 4096;
const FIELD_OVERHEAD = 32;

const NAME = /^:?[a-z\d!#$%&'*+.^_`|~-]+$/;
const BAD_VALUE = /[\0\r\n]|^[ \t]|[ \t]$/;
const REQUEST_PSEUDO = [':method', ':scheme', ':path', ':authority'];
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-connection', 'transfer-encoding', 'upgrade'];

/** A decoded header block. Of a repeated field, it has the last. */
export interface HeaderBlock {
  readonly fields: ReadonlyMap<string, string>;
  /** What RFC 9113 lets it stand for, if anything. */
  readonly fits: 'request' | 'trailers' | undefined;
}

const textOf = (bytes: Uint8Array | number[]): string => Buffer.from(bytes).toString('latin1');

/** Decodes the header blocks of one connection, in order. */
export class HeaderDecoder {
  private readonly table = hpack.table.create({ maxSize: TABLE_BYTES });
  /** The last block, if it left the table as it was. A proxy sends the same one again and again. */
  private repeated: { readonly bytes: Buffer; readonly block: HeaderBlock } | undefined = undefined;

  decode(source: Buffer, start: number, end: number): HeaderBlock {
    const { repeated } = this;
    if (repeated?.bytes.compare(source, start, end) === 0) return repeated.block;
    const bytes = source.subarray(start, end);
    try {
      const { list, changedTable } = this.readFields(bytes);
      const block = { fields: new Map(list), fits: useOf(list) };
      this.repeated = changedTable ? undefined : { bytes: Buffer.from(bytes), block };
      return block;
    } catch (error) {
      if (error instanceof ConnectionError) throw error;
      throw new ConnectionError(ErrorCode.compression, 'a header block cannot be decoded');
    }
  }

  /** hpack.js has a stream that does this, but with no bound on what a block expands to. */
  private readFields(bytes: Buffer): { list: [string, string][]; changedTable: boolean } {
    const decoder = hpack.decoder.create();
    const list: [string, string][] = [];
    let [changedTable, size] = [false, 0];
    if (bytes.length > 0) decoder.push(bytes);
    while (!decoder.isEmpty()) {
      let name: string;
      let value: string;
      if (decoder.decodeBit()) {
        ({ name, value } = this.table.lookup(decoder.decodeInt()));
      } else {
        const isKept = decoder.decodeBit() === 1;
        if (!isKept && decoder.decodeBit()) {
          demand(list.length === 0, ErrorCode.compression, 'a table size comes before any field');
          this.table.updateSize(decoder.decodeInt());
          changedTable = true;
          continue;
        }
        // This bit tells a proxy never to index the field.
        if (!isKept) decoder.decodeBit();
        const index = decoder.decodeInt();
        name = index === 0 ? textOf(decoder.decodeStr()) : this.table.lookup(index).name;
        value = textOf(decoder.decodeStr());
        if (isKept) this.table.add(name, value, name.length, value.length);
        changedTable ||= isKept;
      }
      size += name.length + value.length + FIELD_OVERHEAD;
      demand(size <= MAX_HEADER_LIST_BYTES, ErrorCode.enhanceYourCalm, 'the headers are too large');
      list.push([name, value]);
    }
    return { list, changedTable };
  }
}

function useOf(list: readonly [string, string][]): HeaderBlock['fits'] {
  const pseudo = new Set<string>();
  for (const [i, [name, value]] of list.entries()) {
    if (!NAME.test(name) || BAD_VALUE.test(value) || HOP_BY_HOP.includes(name)) return undefined;
    if (name === 'te' && value !== 'trailers') return undefined;
    if (name === 'content-length' && !/^\d{1,15}$/.test(value)) return undefined;
    if (!name.startsWith(':')) continue;
    if (pseudo.has(name) || i > pseudo.size || !REQUEST_PSEUDO.includes(name)) return undefined;
    if (value === '' && name !== ':authority') return undefined;
    pseudo.add(name);
  }
  if (pseudo.size === 0) return 'trailers';
  return REQUEST_PSEUDO.slice(0, 3).every((name) => pseudo.has(name)) ? 'request' : undefined;
}

/** Every field is a plain literal, so the same bytes suit every connection. */
export function encodeHeaders(fields: Record<string, string>): Buffer {
  const encoder = hpack.encoder.create();
  for (const field of Object.entries(fields)) {
    encoder.encodeBits(0, 8);
    for (const text of field) encoder.encodeStr(Buffer.from(text), false);
  }
  return Buffer.concat(encoder.render());
}
