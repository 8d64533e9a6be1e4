import { type LineFormat, NO_REQUEST, NOT_IN_FORMAT, type ReadOptions } from './entry.ts';
import { type Format, formatWith, IIS } from './formats.ts';
import { RecordReader } from './records.ts';

const HEADER = /^#Fields:\s*/i;
// Its operator chooses the fields, so they may not tell it from others.
const WRITTEN_BY_IIS = /^#Software: Microsoft Internet Information/i;

const cellsOf = (line: string): string[] => line.split(line.includes('\t') ? '\t' : / +/);
const namesOf = (header: string): string[] => header.replace(HEADER, '').split(/\s+/);

/** Columns that a `#Fields:` line names, as IIS and CloudFront write them. Undefined for any other log. */
export function w3cFormat(lines: readonly string[], options: ReadOptions): LineFormat | undefined {
  const header = lines.find((line) => HEADER.test(line));
  if (header === undefined) return undefined;
  const names = namesOf(header);
  const format: Format = lines.some((line) => WRITTEN_BY_IIS.test(line))
    ? IIS
    : (formatWith(names) ?? { name: 'w3c' });
  const sample = lines.filter((line) => !line.startsWith('#')).map(cellsOf);
  const reader = new RecordReader(
    { names, sample, textOf: (row, place) => row[place], decimalMark: '.', isByPlace: true },
    format,
    options,
  );
  return {
    name: format.name,
    facts: reader.facts,
    windowMs: format.windowMs,
    read(line) {
      if (HEADER.test(line) && namesOf(line).some((name, i) => name !== (names[i] ?? name))) {
        throw new Error(
          'its #Fields change part of the way through: give the parts as separate files',
        );
      }
      if (line.startsWith('#')) return NO_REQUEST;
      const cells = cellsOf(line);
      return cells.length > reader.lastPlaceUsed ? reader.read(cells) : NOT_IN_FORMAT;
    },
  };
}
