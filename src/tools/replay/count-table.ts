// Counts for each of many keys. A Map would wait for memory several times in each look-up, which
// is most of what a tally costs. Here a key's hash and its counts lie side by side.

const FIRST_ROWS = 2 ** 10;
/** A row begins with 63 bits of hash, which stand for its key. The second number is never 0. */
const HASH_LENGTH = 2;

export class CountTable {
  size = 0;
  cells: Uint32Array;
  private rows = FIRST_ROWS;
  private readonly rowLength: number;

  constructor(readonly columns: number) {
    this.rowLength = HASH_LENGTH + columns;
    this.cells = new Uint32Array(this.rows * this.rowLength);
  }

  /** Where a key's counts begin in `cells`, or -1. That holds until another key is added. */
  find(high: number, low: number): number {
    const row = this.rowFor(high, low);
    return this.cells[row + 1] === 0 ? -1 : row + HASH_LENGTH;
  }

  add(high: number, low: number): number {
    if (++this.size * 2 > this.rows) this.grow();
    const row = this.rowFor(high, low);
    this.cells[row] = high;
    this.cells[row + 1] = low | 1;
    return row + HASH_LENGTH;
  }

  /** The row that has this key, or the free one where it belongs. */
  private rowFor(high: number, low: number): number {
    const { cells, rowLength } = this;
    const mask = this.rows - 1;
    for (let slot = high & mask; ; slot = (slot + 1) & mask) {
      const row = slot * rowLength;
      const stored = (cells[row + 1] as number) | 0;
      if (stored === 0 || (stored === (low | 1) && ((cells[row] as number) | 0) === (high | 0)))
        return row;
    }
  }

  private grow(): void {
    const { cells: old, rowLength } = this;
    this.rows *= 2;
    this.cells = new Uint32Array(this.rows * rowLength);
    for (let from = 0; from < old.length; from += rowLength) {
      if (old[from + 1] === 0) continue;
      const to = this.rowFor(old[from] as number, old[from + 1] as number);
      for (let i = 0; i < rowLength; i++) this.cells[to + i] = old[from + i] as number;
    }
  }
}
