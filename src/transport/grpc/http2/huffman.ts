// Decodes HPACK's Huffman code. The code is canonical: the symbols take consecutive codes, in the
// order of their lengths and then of their values. So the lengths alone define it.

import { demand, ErrorCode } from './frames.ts';
import { CODE_LENGTHS } from './hpack-tables.ts';

const END_OF_STRING = 256;
const [SHORTEST, LONGEST] = [5, 30];

const lengthOf = (symbol: number): number => CODE_LENGTHS[symbol] as number;
/** In the order of their codes. */
const SYMBOLS = [...CODE_LENGTHS.keys()].sort((a, b) => lengthOf(a) - lengthOf(b) || a - b);
/** How many codes there are of each length. */
const COUNTS = Array.from(
  { length: LONGEST + 1 },
  (_, length) => CODE_LENGTHS.filter((each) => each === length).length,
);

/** Gives one character for each byte. */
export function decodeHuffman(source: Buffer, start: number, end: number): string {
  const decoded = Buffer.allocUnsafe(Math.floor(((end - start) * 8) / SHORTEST));
  let written = 0;
  // Of the code being read: its bits so far, and how far it is past all the codes that are no longer.
  let [length, excess] = [0, 0];
  // How many symbols have codes that are no longer.
  let passed = 0;
  for (let at = start; at < end; at++) {
    const byte = source[at] as number;
    for (let shift = 7; shift >= 0; shift--) {
      const rank = excess * 2 + ((byte >> shift) & 1);
      const count = COUNTS[++length] as number;
      if (rank >= count) {
        excess = rank - count;
        passed += count;
        continue;
      }
      const symbol = SYMBOLS[passed + rank] as number;
      demand(symbol !== END_OF_STRING, ErrorCode.compression, 'a Huffman string has an end symbol');
      decoded[written++] = symbol;
      length = excess = passed = 0;
    }
  }
  const padding = (1 << length) - 1;
  const isPadded = length < 8 && ((source[end - 1] as number) & padding) === padding;
  demand(isPadded, ErrorCode.compression, 'a Huffman string is not padded with up to seven ones');
  return decoded.toString('latin1', 0, written);
}
