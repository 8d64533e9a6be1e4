import { stripVTControlCharacters } from 'node:util';
import { describeFileFault } from '../../../config/problems.ts';
import { SetupError } from '../../../core/setup-error.ts';
import { shortened } from '../report/safe-text.ts';
import { csvFormat } from './csv-format.ts';
import { detectFormat, ONLY_NOTICES } from './detect.ts';
import type { Fact, ReadOptions } from './entry.ts';
import { type Line, peek, readLines, STDIN, textOf } from './text.ts';

const SAMPLE_LENGTH = 2 ** 16;
// How far into a file its first request may be.
const SEARCH_LENGTH = 2 ** 24;

export interface LogFile {
  readonly name: string;
  readonly format: string;
  readonly facts: ReadonlySet<Fact>;
  readonly windowMs: number | undefined;
  readonly batches: AsyncGenerator<Line[]>;
}

/** Tells the format from the first requests. Undefined for a file with none, as rotation leaves. */
export async function openLogFile(
  file: string,
  options: ReadOptions,
  onBytes: (count: number) => void,
): Promise<LogFile | undefined> {
  const name = file === STDIN ? 'standard input' : file;
  try {
    const opened = await recognise(textOf(file, onBytes), options);
    return opened && { ...opened, name, batches: naming(name, opened.batches) };
  } catch (error) {
    throw inFile(name, error);
  }
}

async function recognise(
  source: AsyncIterable<string>,
  options: ReadOptions,
): Promise<Omit<LogFile, 'name'> | undefined> {
  let [head, text] = await peek(source, 2 * SAMPLE_LENGTH);
  let start = head.join('');
  let unknown: string | undefined;
  for (let from = 0; from < start.length; from += SAMPLE_LENGTH) {
    if (from >= SEARCH_LENGTH) throw new Error(unknown ?? 'its first 16 MiB have no request');
    // Samples overlap, so that no line falls between two.
    const lines = wholeLines(start, from, from + 2 * SAMPLE_LENGTH);
    const sample = lines.map((line) => line.trimStart()).filter(Boolean);
    const format = detectFormat(sample, options);
    if (format !== undefined && format !== ONLY_NOTICES) {
      const { name, facts, windowMs } = format;
      return { format: name, facts, windowMs, batches: readLines(text, format) };
    }
    if (from === 0 && sample[0] !== undefined) {
      const fault = faultOf(sample[0].trimEnd());
      if (fault) throw new Error(fault);
      const mayBeTable = format === undefined && options.logFormat === undefined;
      const csv = mayBeTable ? csvFormat(lines, options) : undefined;
      if (csv) return { ...csv, batches: csv.read(text) };
    }
    if (format === undefined) unknown ??= describeUnknown(sample[0] as string, options);
    if (from === 0) {
      [head, text] = await peek(text, SEARCH_LENGTH + 2 * SAMPLE_LENGTH);
      start = head.join('');
    }
  }
  if (unknown) throw new Error(unknown);
  return undefined;
}

/** The lines that begin in this part of the text. The last of a longer text may be cut, and is left out. */
function wholeLines(text: string, from: number, to: number): string[] {
  const lines = text.slice(from, to).split('\n');
  if (from > 0) lines.shift();
  if (text.length >= to && lines.length > 1) lines.pop();
  return lines;
}

function describeUnknown(firstLine: string, { logFormat }: ReadOptions): string {
  const fault =
    logFormat === undefined
      ? 'it is in no known format: describe its lines with --format, as an nginx log_format, or give a table a header'
      : 'no line has the shape that --format gives';
  return `${fault}. It begins: ${firstLine}`;
}

function faultOf(firstLine: string): string | undefined {
  if (/^\ufffd\ufffd.?\0|^(.\0){4}|^(\0.){4}/.test(firstLine))
    return 'it is UTF-16: save it as UTF-8';
  if (/[^\P{Cc}\t]/u.test(stripVTControlCharacters(firstLine)))
    return 'it is not text: unpack it, unless it is gzip';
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
