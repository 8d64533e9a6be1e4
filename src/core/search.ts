/** The first index, from `low` on, at which the ascending `values` pass `bound`. */
export function firstAbove<Value extends number | string>(
  values: readonly Value[],
  bound: Value,
  low = 0,
): number {
  let high = values.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((values[middle] as Value) > bound) high = middle;
    else low = middle + 1;
  }
  return low;
}
