const PARTS = 64;

/** A map in parts. One of 100,000 entries would hold the event loop for many milliseconds as it grew. */
export class SplitMap<Value> {
  size = 0;
  private readonly parts: (Map<string, Value> | undefined)[] = new Array(PARTS).fill(undefined);

  get(key: string): Value | undefined {
    return this.parts[placeOf(key)]?.get(key);
  }

  set(key: string, value: Value): void {
    const place = placeOf(key);
    const part = this.parts[place] ?? new Map();
    this.parts[place] = part;
    this.size -= part.size - part.set(key, value).size;
  }

  delete(key: string): void {
    if (this.parts[placeOf(key)]?.delete(key)) this.size--;
  }

  *keys(): Generator<string, undefined> {
    for (const part of this.parts) if (part) yield* part.keys();
  }

  *values(): Generator<Value, undefined> {
    for (const part of this.parts) if (part) yield* part.values();
  }
}

/** The end of a key tells most keys apart, and hashing all of it would cost as much as the look-up. */
function placeOf(key: string): number {
  let sum = 0;
  for (let i = Math.max(0, key.length - 8); i < key.length; i++)
    sum = (Math.imul(sum, 31) + key.charCodeAt(i)) | 0;
  return sum & (PARTS - 1);
}
