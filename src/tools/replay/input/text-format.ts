import { type LineFormat, NOT_IN_FORMAT, type ReadOptions } from './entry.ts';
import type { TextFormat } from './formats.ts';
import { RecordReader } from './records.ts';
import { compileTemplate } from './template.ts';

/** Lines whose fields are known by their places. Undefined if none of the sample has that shape. */
export function textFormat(
  format: TextFormat,
  lines: readonly string[],
  options: ReadOptions,
): LineFormat | undefined {
  const whole = compileTemplate(format.line);
  const sample = lines.map((line) => whole.pattern.exec(line)).filter((row) => row !== null);
  if (sample.length === 0) return undefined;
  const names = whole.names.filter((_, place) =>
    sample.some((row) => row[place + 1] !== undefined),
  );
  const reader = new RecordReader(
    { names, sample, textOf: (row, place) => row[place + 1], decimalMark: '.', isByPlace: true },
    format,
    options,
  );
  // A user agent is most of a line, so the parts that no limit needs are not matched.
  const { pattern } =
    format.line
      .map((_, i) => compileTemplate(format.line.slice(0, i + 1)))
      .find((start) => start.names.length > reader.lastPlaceUsed) ?? whole;
  const isCommon = format.name === 'combined' && !names.includes('http_user_agent');
  return {
    name: isCommon ? 'common' : format.name,
    facts: reader.facts,
    windowMs: format.windowMs,
    read(line) {
      const row = pattern.exec(line);
      return row ? reader.read(row) : NOT_IN_FORMAT;
    },
  };
}

export function countMatches({ line }: TextFormat, lines: readonly string[]): number {
  const { pattern } = compileTemplate(line);
  return lines.filter((each) => pattern.test(each)).length;
}
