// Tells a log's format from its first lines.

import { stripVTControlCharacters } from 'node:util';
import { decisionFormat } from './decision-format.ts';
import { type LineFormat, NO_REQUEST, NOT_IN_FORMAT, type ReadOptions } from './entry.ts';
import { TEXT_FORMATS } from './formats.ts';
import { jsonFormat, objectOf } from './json-format.ts';
import { isNotice } from './notices.ts';
import { countMatches, textFormat } from './text-format.ts';
import { w3cFormat } from './w3c-format.ts';
import { unwrapping, type Wrapper, wrapperOf } from './wrappers.ts';

const MAX_WRAPPERS = 3;
// A few damaged lines must not hand a log to a format that reads less of each line.
const NEARLY_ALL = 0.9;

interface Candidate {
  readonly format: LineFormat;
  readonly lines: readonly string[];
  readonly wrappers: readonly Wrapper[];
}

/** The lines say nothing of requests, so the format is yet to be seen. */
export const ONLY_NOTICES = 'only notices';

/** The format of some lines, inside whatever wraps them. Undefined if they have an unknown one. */
export function detectFormat(
  sample: readonly string[],
  options: ReadOptions,
): LineFormat | typeof ONLY_NOTICES | undefined {
  const wrappers: Wrapper[] = [];
  const candidates: Candidate[] = [];
  let lines: string[];
  for (;;) {
    lines = sample.map(unwrapping(wrappers)).filter(Boolean);
    const wrapper = wrappers.length < MAX_WRAPPERS ? wrapperOf(lines) : undefined;
    // A format's own first field may look like a wrapper, so each layer is tried as text.
    const format = wrapper ? textFormatOf(lines, options) : bareFormatOf(lines, options);
    if (format) candidates.unshift({ format, lines, wrappers: [...wrappers] });
    if (wrapper === undefined) break;
    wrappers.push(wrapper);
  }
  const [best] = candidates.sort((a, b) => countRequests(b) - countRequests(a));
  if (best) return amongNotices(best.format, best.wrappers);
  const isIdle = (line: string): boolean => isNotice(line, wrappers.length > 0) || isMessage(line);
  return lines.every(isIdle) ? ONLY_NOTICES : undefined;
}

const countRequests = ({ format, lines }: Candidate): number =>
  lines.filter((line) => typeof format.read(line) !== 'string').length;

function bareFormatOf(lines: readonly string[], options: ReadOptions): LineFormat | undefined {
  if (options.logFormat !== undefined) return textFormatOf(lines, options);
  const rows = lines.map(objectOf).filter((row) => row !== undefined);
  return (
    decisionFormat(rows, options) ??
    w3cFormat(lines, options) ??
    jsonFormat(rows, options, 'known') ??
    textFormatOf(lines, options) ??
    (isJsonOfRequests(lines, options) ? jsonFormat(rows, options, 'any') : undefined)
  );
}

function textFormatOf(lines: readonly string[], options: ReadOptions): LineFormat | undefined {
  const { logFormat } = options;
  const formats = logFormat === undefined ? TEXT_FORMATS : [{ name: 'custom', line: [logFormat] }];
  const counts = formats.map((format) => countMatches(format, lines));
  const most = Math.max(...counts);
  const best = formats[counts.findIndex((count) => count >= most * NEARLY_ALL)];
  return best && textFormat(best, lines, options);
}

function isJsonOfRequests(lines: readonly string[], { fields }: ReadOptions): boolean {
  const others = lines.filter((line) => !isNotice(line, false));
  if (others.filter(objectOf).length * 2 < others.length) return false;
  return others.some((line) => fields.size > 0 || !isMessage(line));
}

/** What a program's logger says of the program itself, such as that it has started. */
function isMessage(line: string): boolean {
  const row = objectOf(line) ?? {};
  const isOfRequest = Object.keys(row).some((name) =>
    /method|^(req|request|uri|ip|remote_addr|client_ip)$/i.test(name),
  );
  return 'level' in row && ('msg' in row || 'message' in row) && !isOfRequest;
}

/** Without what copying from a terminal or a web page adds. */
const tidied = (line: string): string => stripVTControlCharacters(line).replaceAll('\u00a0', ' ');

function amongNotices(format: LineFormat, wrappers: readonly Wrapper[]): LineFormat {
  const isWrapped = wrappers.length > 0;
  const unwrap = unwrapping(wrappers);
  return {
    ...format,
    read(line) {
      const inner = isWrapped ? unwrap(line) : line.trimEnd();
      if (inner === '') return NO_REQUEST;
      let reading = format.read(inner);
      if (typeof reading === 'string' && reading !== NO_REQUEST)
        reading = format.read(tidied(inner));
      if (reading !== NOT_IN_FORMAT) return reading;
      // A wrapper that was cut short hides what it held.
      return isNotice(inner, isWrapped && inner !== line.trimEnd()) || isMessage(inner)
        ? NO_REQUEST
        : reading;
    },
  };
}
