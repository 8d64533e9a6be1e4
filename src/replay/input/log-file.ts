import { describeFileFault } from '../../config/problems.ts';
import { SetupError } from '../../core/setup-error.ts';
import { shortened } from '../report/safe-text.ts';
import { csvFormat } from './csv-format.ts';
import { decisionFormat } from './decision-format.ts';
import type { Fact, LineFormat, ReadOptions } from './entry.ts';
import { jsonFormat, objectOf } from './json-format.ts';
import { type Line, peek, readLines, STDIN, textOf } from './text.ts';
import { combinedFormat, envoyFormat } from './text-formats.ts';

const SAMPLE_LENGTH = 2 ** 16;
const KNOWN = "common, combined, Envoy's default, JSON lines, or CSV with a header";

export interface LogFile {
  readonly name: string;
  readonly format: string;
  readonly facts: ReadonlySet<Fact>;
  readonly batches: AsyncGenerator<Line[]>;
}

/** Tells the format from the first lines. Undefined for an empty file, as rotation leaves. */
export async function openLogFile(
  file: string,
  options: ReadOptions,
  onBytes: (count: number) => void,
): Promise<LogFile | undefined> {
  const name = file === STDIN ? 'standard input' : file;
  try {
    const [head, text] = await peek(textOf(file, onBytes), SAMPLE_LENGTH);
    const start = head.join('').slice(0, SAMPLE_LENGTH);
    const lines = start.split('\n');
    if (start.length === SAMPLE_LENGTH && lines.length > 1) lines.pop();
    const sample = lines.map((line) => line.trim()).filter(Boolean);
    if (sample.length === 0) return undefined;

    const format = lineFormatOf(sample, options);
    if (format) {
      const batches = naming(name, readLines(text, format));
      return { name, format: format.name, facts: format.facts, batches };
    }
    const fault = faultOf(sample[0] as string);
    const csv = fault === undefined ? csvFormat(lines, options) : undefined;
    if (csv)
      return { name, format: 'csv', facts: csv.facts, batches: naming(name, csv.read(text)) };
    throw new Error(fault ?? `it is in no known format (${KNOWN}). It begins: ${sample[0]}`);
  } catch (error) {
    throw inFile(name, error);
  }
}

function lineFormatOf(sample: string[], options: ReadOptions): LineFormat | undefined {
  if (sample.filter(objectOf).length * 2 >= sample.length)
    return decisionFormat(sample) ?? jsonFormat(sample, options);
  const format = [combinedFormat, envoyFormat]
    .map((formatOf) => formatOf(sample, options))
    .find(({ read }) => sample.some((line) => typeof read(line) !== 'string'));
  if (format && options.fields.size > 0) {
    throw new Error(`it is in the ${format.name} format, which has no named fields`);
  }
  return format;
}

function faultOf(firstLine: string): string | undefined {
  if (/^\ufffd\ufffd.?\0/.test(firstLine)) return 'it is UTF-16: save it as UTF-8';
  if (/[^\P{Cc}\t]/u.test(firstLine)) return 'it is not text: unpack it, unless it is gzip';
  if (/^(\[\s*(\{|$)|\{$)/.test(firstLine)) {
    return "it is JSON, but not one object on each line: convert it with jq -c '.[]'";
  }
  return undefined;
}

async function* naming(name: string, batches: AsyncGenerator<Line[]>): AsyncGenerator<Line[]> {
  try {
    yield* batches;
  } catch (error) {
    throw inFile(name, error);
  }
}

function inFile(name: string, error: unknown): SetupError {
  const isGzip = (error as NodeJS.ErrnoException).code?.startsWith('Z_');
  const fault = isGzip ? 'its gzip data is damaged or cut short' : describeFileFault(error);
  return new SetupError([`${name}: ${shortened(fault, 600)}`]);
}
