/** A histogram in plain numbers, which costs a request far less than prom-client's would. */
export class Distribution {
  /** How many values each bound was the first to hold. The last has those above them all. */
  readonly counts: Float64Array;
  sum = 0;

  constructor(readonly bounds: readonly number[]) {
    this.counts = new Float64Array(bounds.length + 1);
  }

  add(value: number): void {
    const { bounds, counts } = this;
    let i = 0;
    while (i < bounds.length && value > (bounds[i] as number)) i++;
    (counts[i] as number)++;
    this.sum += value;
  }
}
