import { type Command, Option } from 'commander';
import { parseDurationWithin } from '../core/duration.ts';
import { SetupError } from '../core/setup-error.ts';
import { canonicalZone } from '../core/windows.ts';
import { ROLES } from '../tools/replay/input/roles.ts';
import { readLogFormat } from '../tools/replay/input/template.ts';
import type { TrafficOptions } from '../tools/replay/input/traffic.ts';

const PROGRESS_MS = 500;

export interface LogFlags {
  format?: string;
  time?: string;
  key?: string;
  cost?: string;
  field?: string[];
  dateOrder?: 'dmy' | 'mdy' | 'ymd';
  timezone?: string;
  window?: string;
  json?: boolean;
}

export function withLogFlags(command: Command): Command {
  return command
    .argument('[log...]', 'access logs, plain or gzipped, in any order; - is standard input')
    .option('--json', 'print JSON')
    .option('--format <log_format>', 'an nginx log_format string, for lines in no known format')
    .option('--time <name>', 'the column, field or variable that has the time')
    .option('--key <name>', 'the one that says who the client is')
    .option('--cost <name>', 'the one that has the cost')
    .option(
      '--field <role=name>',
      `the one for another role, which may be repeated: ${ROLES.join(', ')}`,
      (field: string, earlier: string[] = []) => [...earlier, field],
    )
    .addOption(
      new Option('--date-order <order>', 'for dates such as 01/02/2030').choices([
        'dmy',
        'mdy',
        'ymd',
      ]),
    )
    .option('--timezone <zone>', 'the IANA zone of times that name none (default: UTC)')
    .option(
      '--window <duration>',
      'how far out of order a line may be (default: 2min for most formats)',
    );
}

/** Runs a job on the logs, with a line of progress while a terminal waits for it. */
export async function onLogs<Result>(
  named: string[],
  flags: LogFlags,
  job: (files: string[], options: Omit<TrafficOptions, 'wanted'>) => Promise<Result>,
): Promise<Result> {
  if (named.length === 0 && process.stdin.isTTY)
    throw new SetupError(['name a log, or pipe one in']);
  const { format, dateOrder, timezone, window } = flags;
  const { stderr } = process;
  let shownAt = performance.now();
  const onProgress = (lines: number, share: number | undefined): void => {
    if (performance.now() < shownAt + PROGRESS_MS) return;
    shownAt = performance.now();
    const percent = share === undefined ? '' : `, ${Math.floor(share * 100)}%`;
    stderr.write(`\r${lines.toLocaleString('en-US')} lines read${percent}`);
  };
  try {
    return await job(named.length > 0 ? named : ['-'], {
      fields: fieldsOf(flags),
      logFormat: format === undefined ? format : readFlag('format', () => readLogFormat(format)),
      dateOrder,
      timezone: timezone && readFlag('timezone', () => canonicalZone(timezone)),
      windowMs:
        window === undefined
          ? window
          : readFlag('window', () => parseDurationWithin(window, '0s', '10year')),
      onProgress: stderr.isTTY ? onProgress : undefined,
    });
  } finally {
    if (stderr.isTTY) stderr.write('\r\x1b[K');
  }
}

export function readFlag<Value>(flag: string, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    throw new SetupError([`--${flag}: ${(error as Error).message}`]);
  }
}

function fieldsOf({ time, key, cost, field = [] }: LogFlags): Map<string, string> {
  const pairs = field.map((pair): [string, string] => {
    const [, word = '', detail = '', name] = /^([^:=]*)(:[^=]+)?=(.+)$/.exec(pair) ?? [];
    const kind = word.toLowerCase();
    if (
      name === undefined ||
      !ROLES.some((role) => (detail ? role.startsWith(`${kind}:`) : role === kind))
    ) {
      throw new SetupError([`--field: write ROLE=NAME, where ROLE is one of ${ROLES.join(', ')}`]);
    }
    return [kind + (kind === 'header' ? detail.toLowerCase() : detail), name];
  });
  const plain = Object.entries({ time, key, cost }).filter(
    (pair): pair is [string, string] => !!pair[1],
  );
  return new Map([...pairs, ...plain]);
}
