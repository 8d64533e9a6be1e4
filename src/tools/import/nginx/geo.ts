import type { Findings } from '../findings.ts';
import { always, type Choices } from '../selection/choices.ts';
import { where } from '../selection/condition.ts';
import { type AddressRange, rangeOf } from '../selection/pattern.ts';
import { type Directive, refuse } from './directive.ts';

interface Entry {
  readonly range: AddressRange;
  readonly value: string;
}

/** The value of a `geo` for each address. The narrowest range that holds it decides. */
export function geoChoices(
  { args, place, block = [] }: Directive,
  findings: Findings,
): Choices<string> {
  if (args.length > 1 && !/^\$(remote|proxy_protocol)_addr$/.test(args[0] ?? '')) {
    findings.lose(place, `geo reads the address from ${args[0]}, and the policy uses the client's`);
  }
  const entries = new Map<string, Entry>();
  const idOf = ({ first, last }: AddressRange): string => `${first}-${last}`;
  let fallback = '';
  for (const entry of block) {
    const {
      name,
      args: [value = ''],
    } = entry;
    if (/^(ranges|volatile|proxy_recursive)$/.test(name)) continue;
    if (entry.args.length !== 1) refuse(entry, 'an entry of geo is an address and a value');
    if (name === 'default') fallback = value;
    else if (name === 'proxy') {
      findings.lose(entry.place, "geo's own proxies are left out: add them to trustedProxies");
    } else if (name === 'delete') {
      for (const range of rangesOf(value)) entries.delete(idOf(range));
    } else {
      const ranges = rangesOf(name);
      for (const range of ranges) entries.set(idOf(range), { range, value });
      if (ranges.length === 0) findings.lose(entry.place, `${name} is no address, and is left out`);
    }
  }
  return [...innermostFirst([...entries.values()]), ...always(fallback)];
}

/** One choice for each depth and value, so that a list of thousands stays one condition. */
function innermostFirst(entries: Entry[]): Choices<string> {
  entries.sort((a, b) => Number(a.range.first - b.range.first || b.range.last - a.range.last));
  const depths: Map<string, AddressRange[]>[] = [];
  let around: AddressRange[] = [];
  for (const { range, value } of entries) {
    around = around.filter(({ last }) => last >= range.first);
    const byValue = depths[around.length] ?? new Map<string, AddressRange[]>();
    depths[around.length] = byValue;
    if (!byValue.get(value)?.push(range)) byValue.set(value, [range]);
    around.push(range);
  }
  return depths
    .reverse()
    .flatMap((byValue) =>
      [...byValue].map(([outcome, ranges]) => ({ when: where('ip', ranges), outcome })),
    );
}

/** `10.0.0.1-10.0.0.6` takes several networks. */
function rangesOf(written: string): AddressRange[] {
  const ends = written.split('-').map(rangeOf);
  const [from, to] = ends;
  if (!from || ends.length === 1) return from ? [from] : [];
  if (!to || to.last >= 2n ** 32n) return [];
  const ranges: AddressRange[] = [];
  for (let first = Number(from.first); first <= to.last; ) {
    let bits = 0;
    while (first % 2 ** (bits + 1) === 0 && first + 2 ** (bits + 1) - 1 <= to.last) bits++;
    const address = [24, 16, 8, 0].map((shift) => (first >>> shift) & 255).join('.');
    ranges.push(rangeOf(bits === 0 ? address : `${address}/${32 - bits}`) as AddressRange);
    first += 2 ** bits;
  }
  return ranges;
}
