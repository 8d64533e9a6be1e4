import { randomUUID } from 'node:crypto';
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { SetupError } from '../../core/setup-error.ts';
import { highHashOf, lowHashOf } from './clients.ts';

const PARTS = 256;
// A request is three numbers: its client, its time and its cost.
const BLOCK_NUMBERS = 3 * 1024;

interface Part {
  readonly block: Float64Array;
  used: number;
  /** Where its full blocks are in the file. */
  readonly offsets: number[];
}

export type Visit = (client: number, time: number, cost: number) => void;

/** Requests put aside in a temporary file, in parts that each have all the requests of some clients. */
export class Overflow {
  private readonly parts = Array.from(
    { length: PARTS },
    (): Part => ({ block: new Float64Array(BLOCK_NUMBERS), used: 0, offsets: [] }),
  );
  private file: number | undefined = undefined;
  private size = 0;

  add(key: string, time: number, cost: number): void {
    const [high, low] = [highHashOf(key) >>> 0, lowHashOf(key) >>> 0];
    const part = this.parts[low % PARTS] as Part;
    // With the part's own 8 bits, 61 bits of hash stand for the key.
    part.block[part.used++] = high * 2 ** 21 + (low >>> 11);
    part.block[part.used++] = time;
    part.block[part.used++] = cost;
    if (part.used === BLOCK_NUMBERS) this.write(part);
  }

  /** Gives a player for each part, which visits its requests in the order that they were added. */
  *drain(): Generator<(visit: Visit) => void> {
    const stored = new Float64Array(BLOCK_NUMBERS);
    for (const { block, used, offsets } of this.parts) {
      yield (visit) => {
        for (const offset of offsets) {
          readSync(this.file as number, stored, 0, stored.byteLength, offset);
          play(stored, visit);
        }
        play(block.subarray(0, used), visit);
      };
    }
    if (this.file !== undefined) closeSync(this.file);
  }

  private write(part: Part): void {
    try {
      this.file ??= openNameless();
      writeFileSync(this.file, part.block);
    } catch (error) {
      throw new SetupError([
        `so many clients need a temporary file: set TMPDIR to a folder with room (${(error as Error).message})`,
      ]);
    }
    part.offsets.push(this.size);
    this.size += part.block.byteLength;
    part.used = 0;
  }
}

/** With no name, it is gone however the process ends. */
function openNameless(): number {
  const path = join(tmpdir(), `weirgate-${randomUUID()}`);
  const file = openSync(path, 'wx+', 0o600);
  unlinkSync(path);
  return file;
}

function play(numbers: Float64Array, visit: Visit): void {
  for (let i = 0; i < numbers.length; i += 3) {
    visit(numbers[i] as number, numbers[i + 1] as number, numbers[i + 2] as number);
  }
}
