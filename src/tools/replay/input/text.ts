// Turns a file's bytes into lines.

import { closeSync, openSync, readSync } from 'node:fs';
import { pipeline } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { createGunzip } from 'node:zlib';
import { type LineFormat, NO_REQUEST, type ParsedLine } from './entry.ts';

export const STDIN = '-';
export const MAX_LINE_LENGTH = 2 ** 20;

// V8 asks the system for new memory for each string of 128 KiB or more.
const CHUNK_BYTES = 120 * 1024;
const GZIP = Buffer.from([0x1f, 0x8b]);
const UTF16 = Buffer.from([0xff, 0xfe]);

export interface Line {
  readonly number: number;
  readonly text: string;
  readonly reading: ParsedLine;
}

/** The first `least` or more of a stream's bytes or characters, and the whole stream still. */
export async function peek<Chunk extends Buffer | string>(
  stream: AsyncIterable<Chunk>,
  least: number,
): Promise<[head: Chunk[], whole: AsyncIterable<Chunk>]> {
  const iterator = stream[Symbol.asyncIterator]();
  const head: Chunk[] = [];
  for (let length = 0; length < least; ) {
    const { done, value } = await iterator.next();
    if (done) break;
    length += value.length;
    head.push(value);
  }
  async function* whole(): AsyncGenerator<Chunk> {
    yield* head;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return [head, whole()];
}

/**
 * Each chunk takes the place of the one before. A replay has nothing else to do while it waits, and
 * a read that blocks is much the cheaper.
 */
function* chunksOf(file: string): Generator<Buffer> {
  const descriptor = openSync(file, 'r');
  const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  try {
    for (let length = readSync(descriptor, chunk); length > 0; length = readSync(descriptor, chunk))
      yield chunk.subarray(0, length);
  } finally {
    closeSync(descriptor);
  }
}

async function* copiesOf(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) yield Buffer.from(chunk);
}

/** A file's text, gzipped or not, with every line ending as `\n`. */
export async function* textOf(
  file: string,
  onBytes: (count: number) => void,
): AsyncGenerator<string> {
  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of file === STDIN ? process.stdin : chunksOf(file)) {
      onBytes(chunk.length);
      // `peek` holds one that is too short while it reads the next.
      yield chunk.length < GZIP.length ? Buffer.from(chunk) : chunk;
    }
  }
  const [head, stored] = await peek(counted(), GZIP.length);
  const mark = Buffer.concat(head, GZIP.length);
  // A fault reaches the loop below, so the pipeline's own callback has nothing to do.
  const bytes = mark.equals(GZIP)
    ? pipeline(copiesOf(stored), createGunzip({ chunkSize: CHUNK_BYTES }), () => {})
    : stored;
  // It is what PowerShell makes of `kubectl logs > file`.
  const decoder = new StringDecoder(mark.equals(UTF16) ? 'utf16le' : 'utf8');
  let afterReturn = false;
  for await (const chunk of bytes) {
    const decoded = decoder.write(chunk);
    // Truncating a log that its server has open leaves a run of zeros.
    const text = decoded.includes('\0\0\0\0') ? decoded.replaceAll('\0', '') : decoded;
    const rest: string = afterReturn && text.startsWith('\n') ? text.slice(1) : text;
    afterReturn = text.endsWith('\r');
    yield rest.includes('\r') ? rest.replace(/\r\n?/g, '\n') : rest;
  }
}

export async function* readLines(
  text: AsyncIterable<string>,
  format: LineFormat,
): AsyncGenerator<Line[]> {
  let [unfinished, number] = ['', 0];
  const readAll = (lines: string[]): Line[] => {
    const batch: Line[] = [];
    for (const line of lines) {
      number++;
      // A wrapper may have cut its line after a space.
      const text = line.trimStart();
      if (text === '') continue;
      const reading = line.length > MAX_LINE_LENGTH ? 'it is longer than 1 MiB' : format.read(text);
      if (reading !== NO_REQUEST) batch.push({ number, text, reading });
    }
    return batch;
  };
  for await (const chunk of text) {
    const lines = chunk.split('\n');
    lines[0] = unfinished.length > MAX_LINE_LENGTH ? unfinished : unfinished + lines[0];
    unfinished = lines.pop() as string;
    yield readAll(lines);
  }
  yield readAll([unfinished]);
}
