import { HpackDecoder, sizeOf } from './hpack.ts';
import type { HeaderField } from './hpack-tables.ts';

export const MAX_HEADER_LIST_BYTES = 65_536;
const MAP_ENTRY_BYTES = 64;

const NAME = /^:?[a-z\d!#$%&'*+.^_`|~-]+$/;
const BAD_VALUE = /[\0\r\n]|^[ \t]|[ \t]$/;
const REQUEST_PSEUDO = [':method', ':scheme', ':path', ':authority'];
const HOP_BY_HOP = ['connection', 'keep-alive', 'proxy-connection', 'transfer-encoding', 'upgrade'];

/** A decoded header block. Of a repeated field, it has the last. */
export interface HeaderBlock {
  readonly fields: ReadonlyMap<string, string>;
  /** What RFC 9113 lets it stand for, if anything. */
  readonly fits: 'request' | 'trailers' | undefined;
  /** About how much memory it takes. */
  readonly bytes: number;
}

/** Decodes the header blocks of one connection, in order. */
export class HeaderDecoder {
  private readonly hpack = new HpackDecoder(MAX_HEADER_LIST_BYTES);
  /** The last block, if it left the table as it was. A proxy sends the same one again and again. */
  private repeated: { readonly bytes: Buffer; readonly block: HeaderBlock } | undefined = undefined;

  decode(source: Buffer, start: number, end: number): HeaderBlock {
    const { repeated } = this;
    if (repeated?.bytes.compare(source, start, end) === 0) return repeated.block;
    const bytes = source.subarray(start, end);
    const { tableVersion } = this.hpack;
    const list = this.hpack.decode(bytes);
    const block = {
      fields: new Map(list),
      fits: useOf(list),
      bytes: list.reduce((sum, field) => sum + sizeOf(field) + MAP_ENTRY_BYTES, 0),
    };
    const mayRepeat = this.hpack.tableVersion === tableVersion;
    this.repeated = mayRepeat ? { bytes: Buffer.from(bytes), block } : undefined;
    return block;
  }

  get heldBytes(): number {
    return this.repeated ? this.repeated.bytes.length + this.repeated.block.bytes : 0;
  }
}

function useOf(list: readonly HeaderField[]): HeaderBlock['fits'] {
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
