// A fixed number of cells that remember, for any number of keys, at least how much each has used.
// A key has a few cells, and each cell holds the most of any key that shares it. So the lowest of
// a key's cells is never less than what was put in for it, and is more only if all are shared.

import { hashOf } from '../../core/hash.ts';

const CELLS_OF_A_KEY = 3;
// Rounding to 32 bits loses less than this factor adds.
const ROUND_UP = 1 + 2 ** -23;

export class Sketch {
  readonly cells: Float32Array;

  /** The seed is secret, so that callers cannot choose keys that share another's cells. */
  constructor(
    size: number,
    readonly seed = (Math.random() * 2 ** 32) | 0,
  ) {
    this.cells = new Float32Array(size);
  }

  levelOf(key: string): number {
    const { cells } = this;
    const [first, step] = [hashOf(key, this.seed) >>> 0, hashOf(key, ~this.seed) >>> 0];
    let level = Number.POSITIVE_INFINITY;
    for (let i = 0; i < CELLS_OF_A_KEY; i++)
      level = Math.min(level, cells[(first + i * step) % cells.length] as number);
    return level;
  }

  raise(key: string, level: number, onRaised?: (sketch: Sketch, cell: number) => void): void {
    const { cells } = this;
    const [first, step] = [hashOf(key, this.seed) >>> 0, hashOf(key, ~this.seed) >>> 0];
    for (let i = 0; i < CELLS_OF_A_KEY; i++) {
      const cell = (first + i * step) % cells.length;
      if ((cells[cell] as number) >= level) continue;
      cells[cell] = Math.fround(level) < level ? level * ROUND_UP : level;
      onRaised?.(this, cell);
    }
  }
}
