// Turns what a full table remembers of its evicted keys into pages for the disk, and back.

import type { Limit } from '../../core/limit.ts';
import type { EvictedUsage, Layer, LayerWatcher } from '../memory/evicted-usage.ts';
import { Sketch } from '../memory/sketch.ts';
import type { Page, StoredCells } from './page.ts';
import { toStoredLimit } from './stored-limit.ts';

const CELLS_IN_A_PAGE = 2048;
const MOST_CHANGED_CELLS = 1_000_000;

export class KeptEvictions implements LayerWatcher {
  /** Whether some changes are not listed, so that all must be written again. */
  isPartial: boolean;
  private changed = new Map<Sketch, number[]>();

  constructor(
    private readonly limit: Limit,
    private readonly evicted: EvictedUsage,
  ) {
    evicted.watcher = this;
    this.isPartial = evicted.layers.length > 0;
  }

  raised(sketch: Sketch, cell: number): void {
    const cells = this.changed.get(sketch) ?? [];
    this.changed.set(sketch, cells);
    if (cells.push(cell) > MOST_CHANGED_CELLS) this.moved();
  }

  moved(): void {
    this.changed.clear();
    this.isPartial = true;
  }

  *changedPages(): Generator<Page> {
    if (this.changed.size === 0) return;
    const { changed } = this;
    this.changed = new Map();
    for (const layer of [...this.evicted.layers]) {
      const cells = changed.get(layer.sketch) ?? [];
      for (let i = 0; i < cells.length; i += CELLS_IN_A_PAGE) {
        const places = cells.slice(i, i + CELLS_IN_A_PAGE);
        const levels = places.map((cell) => layer.sketch.cells[cell] as number);
        yield this.pageOf(layer, places, Float32Array.from(levels));
      }
    }
  }

  *allPages(): Generator<Page> {
    for (const layer of [...this.evicted.layers]) {
      const { cells } = layer.sketch;
      for (let first = 0; first < cells.length; first += CELLS_IN_A_PAGE) {
        const levels = cells.slice(first, first + CELLS_IN_A_PAGE);
        if (levels.some((level) => level > 0)) yield this.pageOf(layer, first, levels);
      }
    }
  }

  private pageOf({ sketch, ...times }: Layer, places: number | number[], raw: Float32Array): Page {
    const levels = Buffer.alloc(raw.byteLength);
    for (const [i, level] of raw.entries()) levels.writeFloatLE(level, i * raw.BYTES_PER_ELEMENT);
    const { seed, cells } = sketch;
    const evicted = { seed, size: cells.length, times, places, levels: levels.toString('base64') };
    return { limits: [toStoredLimit(this.limit)], overflow: false, keys: 0, rows: [], evicted };
  }
}

/** Adds a page's cells to the layers, which it finds by their seeds. */
export function restoreCells(layers: Map<number, Layer>, stored: StoredCells): void {
  const { seed, size, times, places } = stored;
  const sketch = layers.get(seed)?.sketch ?? new Sketch(size, seed);
  layers.set(seed, { ...times, sketch });
  const levels = Buffer.from(stored.levels, 'base64');
  const { BYTES_PER_ELEMENT } = Float32Array;
  for (let i = 0; i < levels.length / BYTES_PER_ELEMENT; i++) {
    const cell = typeof places === 'number' ? places + i : (places[i] as number);
    sketch.cells[cell] = levels.readFloatLE(i * BYTES_PER_ELEMENT);
  }
}
