// HPACK, the header compression of RFC 7541. Text has one character for each byte.

import { demand, ErrorCode } from './frames.ts';
import { type HeaderField, STATIC_TABLE } from './hpack-tables.ts';
import { decodeHuffman } from './huffman.ts';

/** The protocol's default, which we never change. */
const MAX_TABLE_BYTES = 4096;

// The first bits of an entry of a block say what it is, and the others begin a number.
const [INDEXED, LITERAL_TO_INDEX, TABLE_SIZE] = [0x80, 0x40, 0x20];
const HUFFMAN = 0x80;

/** What a field counts for, in a table and in a list. */
export const sizeOf = ([name, value]: HeaderField): number => name.length + value.length + 32;

function check(condition: boolean, rule: string): asserts condition {
  demand(condition, ErrorCode.compression, rule);
}

/** Decodes the header blocks of one connection, in order. It throws a ConnectionError for a bad one. */
export class HpackDecoder {
  /** Grows with each change to the table, after which the same block may mean something else. */
  tableVersion = 0;
  /** The newest comes first. */
  private readonly table: HeaderField[] = [];
  private tableBytes = 0;
  private capacity = MAX_TABLE_BYTES;

  constructor(private readonly maxListBytes: number) {}

  decode(block: Buffer): HeaderField[] {
    const reader = new BlockReader(block);
    const fields: HeaderField[] = [];
    let listBytes = 0;
    while (!reader.isAtEnd) {
      const kind = reader.peek();
      if (kind >= TABLE_SIZE && kind < LITERAL_TO_INDEX) {
        check(fields.length === 0, 'a table size comes before any field');
        this.resize(reader.integer(5));
        continue;
      }
      const field = this.readField(reader, kind);
      listBytes += sizeOf(field);
      demand(
        listBytes <= this.maxListBytes,
        ErrorCode.enhanceYourCalm,
        'the headers are too large',
      );
      fields.push(field);
    }
    return fields;
  }

  private readField(reader: BlockReader, kind: number): HeaderField {
    if (kind & INDEXED) return this.fieldAt(reader.integer(7));
    const isIndexed = (kind & LITERAL_TO_INDEX) !== 0;
    const nameIndex = reader.integer(isIndexed ? 6 : 4);
    const name = nameIndex === 0 ? reader.text() : this.fieldAt(nameIndex)[0];
    const field: HeaderField = [name, reader.text()];
    if (isIndexed) {
      this.table.unshift(field);
      this.tableBytes += sizeOf(field);
      this.evict();
    }
    return field;
  }

  private fieldAt(index: number): HeaderField {
    const field =
      index <= STATIC_TABLE.length
        ? STATIC_TABLE[index - 1]
        : this.table[index - 1 - STATIC_TABLE.length];
    check(field !== undefined, 'a field is not in the table');
    return field;
  }

  private resize(capacity: number): void {
    check(capacity <= MAX_TABLE_BYTES, 'a table is too large');
    this.capacity = capacity;
    this.evict();
  }

  private evict(): void {
    this.tableVersion++;
    while (this.tableBytes > this.capacity)
      this.tableBytes -= sizeOf(this.table.pop() as HeaderField);
  }
}

/** Reads the numbers and strings of one block. */
class BlockReader {
  private at = 0;

  constructor(private readonly bytes: Buffer) {}

  get isAtEnd(): boolean {
    return this.at === this.bytes.length;
  }

  peek(): number {
    check(!this.isAtEnd, 'a header block is cut short');
    return this.bytes[this.at] as number;
  }

  /** It starts in the low bits of a byte. If those are all ones, each further byte adds seven bits. */
  integer(prefixBits: number): number {
    const full = (1 << prefixBits) - 1;
    let value = this.take() & full;
    if (value < full) return value;
    for (let shift = 0; ; shift += 7) {
      check(shift < 28, 'a number in a header block is too long');
      const byte = this.take();
      value += (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }

  text(): string {
    const isHuffman = (this.peek() & HUFFMAN) !== 0;
    const length = this.integer(7);
    const { bytes, at: start } = this;
    this.at += length;
    check(this.at <= bytes.length, 'a header block is cut short');
    return isHuffman
      ? decodeHuffman(bytes, start, this.at)
      : bytes.toString('latin1', start, this.at);
  }

  private take(): number {
    const byte = this.peek();
    this.at++;
    return byte;
  }
}

/** Every field is a plain literal that no table keeps, so the same bytes suit every connection. */
export function encodeHeaders(fields: Record<string, string>): Buffer {
  const literals = Object.entries(fields).map(
    ([name, value]) => `\0${withLength(name)}${withLength(value)}`,
  );
  return Buffer.from(literals.join(''), 'latin1');
}

function withLength(text: string): string {
  if (text.length < 0x7f) return String.fromCharCode(text.length) + text;
  const length = [0x7f];
  let rest = text.length - 0x7f;
  for (; rest >= 0x80; rest >>= 7) length.push(0x80 | (rest & 0x7f));
  return String.fromCharCode(...length, rest) + text;
}
